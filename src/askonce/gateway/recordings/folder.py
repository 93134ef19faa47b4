"""The folder of a recording: which file answers a run's next call, writing one, and knowing which were used."""

import logging
import re
import secrets
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from weakref import WeakKeyDictionary

from askonce.config.masks import compiled
from askonce.core.errors import ConfigError, StoreError
from askonce.engine.engine import Engine
from askonce.gateway.call import HttpCall
from askonce.gateway.recordings import file_format, requests
from askonce.gateway.recordings.chains import Chains
from askonce.gateway.recordings.masking import Masked, UnfitError
from askonce.providers.base import Json

log = logging.getLogger("askonce")

Reader = Callable[[Json], str]  # what a response says

_MAX_FILE_BYTES = 256 * 2**20
_NAME_CHARS = 40
_OF_THE_KEY = (401, 402, 403)  # credentials are no part of a request, so these errors may not be this caller's
_PASSING = (408, 409, 425, 429)


@dataclass(eq=False)
class File:
    """One exchange."""

    path: Path
    masked: Masked
    head: Json  # all but the response
    status: int = 200
    failed: bool = False  # for all its status of 200

    def response(self) -> Json:
        response: Json = (_read(self.path) or {}).get("response", {})
        try:
            file_format.decoded_response(response)
        except ValueError as error:
            raise _damaged(self.path, error) from None
        return response


@dataclass
class Run:
    """One test, one command, or all that a server is asked. Each of its calls takes the next file that fits."""

    scope: str | None = None  # the subfolder of its files; None for a server, which cannot tell when a run begins
    live_from: int | None = None  # the first step that is recorded again
    skips_errors: bool = False  # those that pass
    last: Collection[Path] = ()  # the files of the run before it
    remedy: str = "Record it in record mode"  # for a call that is refused
    steps: int = 0
    used: set[File] = field(default_factory=set)
    course: list[Path] = field(default_factory=list)  # the files that it replayed or wrote
    saved: Counter[str] = field(default_factory=Counter)
    left: tuple[int, str] | None = None  # at which step it left the last one, and how
    misses: list[str] = field(default_factory=list)
    chains: Chains = field(default_factory=Chains)


@dataclass
class Step:
    """One call of a run."""

    run: Run
    number: int
    asked: Masked
    anew: bool  # it is not to be replayed
    file: File | None
    is_own: bool  # the file is this run's to replace


class Folder:
    """The files of one recording. They are found by what they hold, so they may be renamed and moved below it."""

    def __init__(self, path: Path, masks: Sequence[re.Pattern[str]], offline: bool) -> None:
        self.path, self.masks, self.offline, self.run = path, masks, offline, Run()
        self.replayed, self.written, self.under_way = set[Path](), set[Path](), set[HttpCall]()
        self.by_id: defaultdict[str, list[File]] = defaultdict(list)
        self._files: dict[Path, File | None] = {}
        self._lock = threading.RLock()

    def files(self) -> list[File]:
        """Another process may have written some since the last look."""
        with self._lock:
            for path in sorted(set(self.path.rglob("*.json")) - self._files.keys()):
                if content := path.is_file() and _read(path):
                    request, response = content["request"], content.pop("response")
                    masked = Masked(requests.compared(request), self.masks)
                    file = File(path, masked, content, response.get("status", 200), "failed" in response)
                    self.by_id[content.get("key") or requests.id_of(masked.request)].append(file)
                    if content["version"] == 1:
                        self.by_id[requests.first_id(request, self.masks)].append(file)
                self._files[path] = file if content else None
            return [file for file in self._files.values() if file and file.path.is_file()]

    def next(self, request: Json, first_ids: Sequence[str] = (), anew: bool = False, is_poll: bool = False) -> Step:
        """`first_ids` are what version 1 may have called the request. Such a file answers any number of calls."""
        asked = Masked(requests.compared(request), self.masks)
        with self._lock:
            run, ids = self.run, (requests.id_of(asked.request), *first_ids)
            if not any(self.by_id.get(id) for id in ids):
                self.files()
            files, *firsts = ([each for each in self.by_id.get(id, ()) if each.path.is_file()] for id in ids)
            files.sort(key=lambda each: (each.path.parent, each.head.get("repeat", 1)))
            pool = own = [each for each in files if each.head["version"] > 1 and self._is_in(run, each)]
            first = None if own else next((each[0] for each in firsts if each), None)
            if not (own or first):  # a shared fixture's calls are recorded under the first test that used it
                pool = [each for each in files if self.offline or "step" not in each.head]
            if self.offline and (run.scope is None or not own) and not is_poll and run.used.issuperset(pool):
                run.used -= set(pool)
            unused = [each for each in pool if each not in run.used] or pool[-1:] * (self.offline and is_poll)
            unused = [each for each in unused if not self._is_asked_again(each)] or unused
            file = first or next((each for each in unused if each.head.get("values") == asked.digest), None)
            if file := file or next(iter(unused), None):
                run.used.add(file)
            run.steps += 1
            anew = not self.offline and (anew or run.steps >= (run.live_from or run.steps + 1))
            return Step(run, run.steps, asked, anew, file, file in own or bool(first and anew and not run.scope))

    def replay(self, step: Step, said: Reader) -> Json:
        """The response with this run's values. Raises UnfitError."""
        if step.anew or not (file := step.file):
            raise UnfitError("it is being recorded again" if step.anew else "")
        if self._is_asked_again(file):
            raise UnfitError("the provider had failed, so it is asked again")
        if file.masked.request.get("body") != step.asked.request.get("body"):  # in version 1, values look alike
            return file.response()
        response = file.masked.in_reply(file.response())
        if not file.masked.names or file.head.get("values", file.masked.digest) == step.asked.digest:
            return step.asked.unmasked(response)
        text = said(response)
        ties = {file.masked.names.get(name, name): facts for name, facts in file.head.get("holdsFor", {}).items()}
        return step.asked.filled(response, ties | file.masked.ties(text), text)

    def note_replayed(self, step: Step, files: Sequence[File]) -> None:
        with self._lock:
            self._note_course(step, "", files)
            self.replayed.update(each.path for each in files)
            step.run.course += [each.path for each in files]
            step.run.saved.update({"calls": 1} | (step.file.head.get("took", {}) if step.file else {}))

    def note_miss(self, step: Step, why: str) -> str:
        """What to say of a call that was not replayed."""
        with self._lock:
            why = why if step.anew or not (why and step.file) else f"{step.file.path.name} was not replayed: {why}"
            self._note_course(step, why, ())
            if not self.offline:
                return why or "this request is not in the recording"
            files = self.files()
            own = [each for each in files if self._is_in(step.run, each)]
            step.run.misses.append(said := f"step {step.number}: {why or self._difference(step, own or files)}")
            return f"this request is not in the recording, and nothing is forwarded in replay mode; {said}"

    def reserve(self, step: Step, label: str) -> File:
        """Before the call, so that identical calls under way are kept in the order in which they were made."""
        run, id = step.run, requests.id_of(step.asked.request)
        head: Json = {"version": file_format.VERSION, "step": None if run.scope is None else step.number}
        with self._lock:
            same = [each for each in self.by_id[id] if self._is_in(run, each) and each is not step.file]
            head["repeat"] = 1 + max((each.head.get("repeat", 1) for each in same), default=0)
            if step.file and step.is_own:
                path = step.file.path
                if not self._is_asked_again(step.file):  # a failure's turn comes last, so its answer's does too
                    head["repeat"] = step.file.head.get("repeat", 1)
            else:
                number = "" if run.scope is None else f"{step.number:02}-"
                stem = self.path / (run.scope or "") / f"{number}{name_for(label)}-{id[:12]}"
                paths = (Path(f"{stem}{f'-{n}' * (n > 1)}.json") for n in count(1))
                path = next(each for each in paths if each not in self._files and not each.exists())
            self._files.setdefault(path, None)
            file = File(path, step.asked, {name: value for name, value in head.items() if value})
            self.by_id[id] = [*(each for each in self.by_id[id] if each.path != path or each is step.file), file]
            run.used.add(file)
            return file

    def write(self, step: Step, file: File, response: Json, said: Reader, **more: object) -> None:
        response = step.asked.in_reply(response)
        ties = step.asked.ties(said(response)) if step.asked.names else {}
        head = file.head | {"values": step.asked.digest, "holdsFor": ties, "request": step.asked.request} | more
        head = {name: value for name, value in head.items() if value}
        save(file.path, head | {"response": response})
        with self._lock:
            file.head, file.masked = head, Masked(step.asked.request, self.masks)
            file.status, file.failed = response.get("status", 200), "failed" in response
            for files in self.by_id.values() if step.is_own else ():
                files[:] = [each for each in files if each is not step.file]
            self._files[file.path] = file
            self.written.add(file.path)
            step.run.course.append(file.path)

    def _is_in(self, run: Run, file: File) -> bool:
        return not run.scope or file.path.parent == self.path / run.scope

    def _is_asked_again(self, file: File) -> bool:
        passes = file.failed or file.status in _PASSING or file.status >= 500
        return not self.offline and (file.status in _OF_THE_KEY or (passes and self.run.skips_errors))

    def _note_course(self, step: Step, why: str, files: Sequence[File]) -> None:
        run = step.run
        if run.last and not run.left and not (files and all(each.path in run.last for each in files)):
            last = [each for each in self.files() if each.path in run.last]
            run.left = step.number, why or self._difference(step, last, names_file=False)

    def _difference(self, step: Step, files: Sequence[File], names_file: bool = True) -> str:
        request = step.asked.request
        files = [each for each in files if each.masked.request["path"] == request["path"] and "key" not in each.head]
        files.sort(key=lambda each: (each in step.run.used, abs(each.head.get("step", 0) - step.number)))
        if not files:
            return f"nothing is recorded for {request['method']} {request['path']}"
        nearest = min(files, key=lambda each: requests.distance(each.masked.request, request))
        if not (difference := requests.difference(nearest.masked.request, request)):
            return f"it was made more often than it was recorded, as {nearest.path.name}"
        return f"the nearest recorded request, {nearest.path.name}, {difference}" if names_file else f"it {difference}"


def name_for(label: str) -> str:
    return "-".join(re.findall("[a-z0-9]+", label[:200].lower()))[:_NAME_CHARS].rstrip("-") or "request"


def save(path: Path, content: Json) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        draft.write_bytes(file_format.dumps(content))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _read(path: Path) -> Json | None:
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise ValueError("it is over the limit of 256 MiB")
        return file_format.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise _damaged(path, getattr(error, "strerror", error)) from None


def _damaged(path: Path, cause: object) -> StoreError:
    return StoreError(f"the recording {path.name} cannot be read: {cause}. Repair it, or delete it and record it again")


_folders: WeakKeyDictionary[Engine, Folder] = WeakKeyDictionary()


def folder_of(engine: Engine) -> Folder | None:
    """One for all of an engine's clients; None unless it records or replays. Without `recordings`, the store's."""
    settings, mode = engine.settings, engine.mode
    if not mode.recording:
        if settings.mask and not settings.mask_is_from_file:
            raise ConfigError("mask cannot apply outside a recording; use `askonce run`, or record or replay mode")
        if settings.recordings:
            log.warning("askonce: recordings is ignored, since the mode is neither record nor replay")
        return None
    if not (settings.recordings or mode.offline) and (settings.encryption_key or not engine.store.is_local):
        raise ConfigError("a recording is made of plain text files, which this store cannot keep; set recordings")
    path = Path(settings.recordings or engine.store.location).expanduser().resolve()
    if settings.recordings and (path / "askonce.db").exists() and not any(path.glob("*.json")):
        raise ConfigError(f"{path} holds a database; name it as the store, or convert it with `askonce cache convert`")
    if settings.mask and mode.offline and not (settings.recordings or any(path.glob("*.json"))):
        raise ConfigError("mask cannot apply to a database recording, which holds only a hash of each request")
    return _folders.setdefault(engine, Folder(path, compiled(settings.mask), mode.offline))
