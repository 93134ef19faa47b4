"""`askonce doctor`."""

import sys
from collections.abc import Iterator
from contextlib import nullcontext
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import click

from askonce.cli import output
from askonce.cli.options import Settings, all_namespaces_option, json_option, open_cache, settings_options
from askonce.cli.output import counted
from askonce.cli.reading import dates_option, note_unread
from askonce.core.errors import InvalidInputError

if TYPE_CHECKING:
    from askonce.files.logs import LogRecord
    from askonce.prefix.doctor import Finding

_SKIPPED_SHOWN = 10


@click.command()
@click.argument("files", nargs=-1, metavar="[FILE]...", type=click.Path(readable=False, allow_dash=True))
@dates_option
@settings_options
@all_namespaces_option
@json_option
def doctor(
    settings: Settings, namespace: str | None, files: tuple[str, ...], day_first: bool | None, as_json: bool
) -> None:
    """Say why requests miss the provider's prompt cache, and how to fix it.

    A FILE holds one request, a JSON array of them, JSON Lines, or any log that `askonce replay` reads; `-` is
    standard input. With no FILE, the requests that the proxy has seen are read. Findings exit 1, unless the
    proxy's later requests show them resolved. Without findings, unreadable input exits 2.
    """
    from askonce.config.load import load_settings
    from askonce.core.shapes import camel_cased
    from askonce.logs.call import read_record
    from askonce.logs.reader import LogReader
    from askonce.prefix.doctor.analysis import Analysis
    from askonce.prefix.rules import Rules
    from askonce.providers.base import MalformedError

    analysis = Analysis(Rules(load_settings(settings).provider_rules))
    places: list[str] = []
    skipped: list[str] = []
    log = LogReader(needs_answers=False, day_first=day_first)
    records = log.read(files) if files else _from_history(settings, namespace)
    bar = click.progressbar(records, label="Reading requests", file=sys.stderr, show_pos=True)
    with bar if sys.stderr.isatty() else nullcontext(records) as progress:
        for record in progress:
            try:
                if record.problem:
                    raise MalformedError(record.problem)
                analysis.add(read_record(record.value))
                places.append(record.where)
            except MalformedError as error:
                skipped.append(f"{record.where}: {error}")
    for problem in skipped[:_SKIPPED_SHOWN]:
        output.note(f"Skipped {problem}")
    if len(skipped) > _SKIPPED_SHOWN:
        output.note(f"Skipped {len(skipped) - _SKIPPED_SHOWN:,} more; --json lists them all.")
    note_unread(log.unread)
    if not places:
        raise InvalidInputError(
            "no request could be read"
            if files
            else "the proxy has kept no requests in this namespace; name a FILE, or try --all-namespaces"
        )

    findings = analysis.findings()
    if as_json:
        shown = [camel_cased(finding) | {"where": places[finding.request - 1]} for finding in findings]
        output.print_json({"findings": shown, "requests": len(places), "skipped": skipped})
    else:
        for finding in findings:
            _show(finding, places)
        summary = f"{counted(len(findings), 'finding', 'findings')} in {counted(len(places), 'request', 'requests')}"
        output.say(summary + (f"; {len(skipped):,} skipped." if skipped else "."))
    if any(files or not finding.resolved for finding in findings):
        output.miss()
    if skipped:
        raise InvalidInputError(f"no findings, but {counted(len(skipped), 'record', 'records')} could not be read")


def _from_history(settings: Settings, namespace: str | None) -> Iterator["LogRecord"]:
    from askonce.files.logs import LogRecord
    from askonce.prefix.history import recent

    with open_cache(settings) as cache:
        seen = recent(cache.internal.engine.store, cache.internal.owners(namespace), cache.internal.engine.clock())
        yield from (LogRecord(f"request {number}", None, logged) for number, logged in enumerate(seen, 1))


def _show(finding: "Finding", places: list[str]) -> None:
    compared = f" (compared with {places[finding.earlier - 1]})" if finding.earlier else ""
    when = "" if finding.last_seen is None else f", at {datetime.fromtimestamp(finding.last_seen, UTC):%F %T} UTC"
    money = "cost unknown" if finding.dollars_lost is None else output.dollars(finding.dollars_lost)
    requests = counted(finding.count, "request", "requests")
    fields = [
        ("Cause", f"{finding.code}: {finding.message}"),
        ("Sent by", ", ".join(filter(None, [*finding.models, finding.namespace, finding.caller])) or None),
        ("Prompt", finding.opening or None),
        ("Path", finding.path + ("" if finding.offset is None else f", byte {finding.offset}")),
        ("First in", places[finding.request - 1] + compared),
        ("Last in", places[finding.last_request - 1] + when),
        ("Resolved", "later requests are free of it" if finding.resolved else None),
        ("Before", finding.before),
        ("After" if finding.resolved else "Now", finding.after),
        ("Lost", f"about {finding.tokens_lost:,} tokens over {requests}, {money}"),
        ("Fix", finding.fix),
    ]
    # The difference may be a line break.
    output.print_fields([(label, text.replace("\n", "\\n")) for label, text in fields if text is not None])
    output.say()
