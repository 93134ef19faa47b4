"""Whether and how a request is looked up, and how long its answer is kept."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

from askonce.config.settings import Settings
from askonce.reading import layout
from askonce.reading import request as requests
from askonce.reading.labels import Label
from askonce.rules.modes import MODES
from askonce.rules.request import Request, RequestDirectives, Trait, Traits

_NEVER_CACHED: dict[Trait, str] = {
    "undescribed": "{} does not describe the settings, or gives only the name of one, such as a schema class",
    "audio": "it asks for audio, which the provider keeps only for a while",
    "provider state": "it depends on state that the provider keeps ({})",
    "warm-up": "it only warms the provider's cache",
    "server tool": "it uses a tool that the provider runs",
    "unknown weights": "the server did not tell the digest of the model's weights",
}
_EXACT_ONLY: dict[Trait, str] = {
    "tool result": "the turn ends in a tool's result",
    "continuation": "the model continues this very text",
    "several answers": "it asks for several answers",
    "later sample": "it asks for another answer than the last time",
    "no text": "the last user turn has no text",
    "embedding": "it asks for an embedding",
    "reports on prompt": "the reply reports on this very text ({})",
}
CHANGING = {
    Label.LIVE: "it asks about the present moment, so its answer will change",
    Label.RANDOM: "it asks for a new random value",
}
TEXT_TASK = "it sets a task on the very text, which must match byte for byte"
# The statuses at which a stale answer is better than the provider's.
PROVIDER_DOWN = frozenset({429, 500, 502, 503, 504, 529})


@dataclass
class Decision:
    """What the engine is to do with a request."""

    request: Request
    directives: RequestDirectives  # the request's own, less those that the mode overrides
    bypass: str | None  # why nothing is looked up
    serves: bool  # False: a hit is only compared with the model's answer
    forwards: bool  # on a miss, the provider may be called
    stores: bool  # and its reply stored, if `keep` agrees
    keeps_history: bool  # its text may be kept for reviews and the doctor
    shares_errors: bool  # identical calls under way have the same credentials, so one's failure is the others' too
    max_ttl: float | None = None

    @property
    def uses_models(self) -> bool:
        """Not where an answer can only go back to the very request that it was made for."""
        return self.request.profile.threshold is not None or self.request.hinted is not None

    # The next three read the request's words, which an exact hit never needs.

    @cached_property
    def reading(self) -> requests.Reading:
        request, hinted = self.request, self.request.hinted
        return requests.Reading(request.key, request.prompt, hinted.whole if hinted else None, request.system)

    @cached_property
    def exact_only(self) -> str | None:
        """Why it is not matched by meaning."""
        request = self.request
        if reason := reason_for(request.traits, _EXACT_ONLY):
            return reason
        if not self.uses_models:  # so that no other profile serves an answer that the classifier has not seen
            return "its profile matches exactly only"
        # Reading more would hold up the call, and with the interpreter's lock every other call too.
        prompt = request.hinted.whole if request.hinted else request.prompt
        if request.automatic and prompt and len(prompt.text) + _text_length(prompt.fields) > layout.MAX_LENGTH:
            return f"it holds over {layout.MAX_LENGTH:,} characters of text"
        if self.reading.sets_task:
            return TEXT_TASK
        return "it asks for data, which holds for its own input only" if self.reading.demands_format else self.changing

    @cached_property
    def changing(self) -> str | None:
        """Why its answer will not hold the next time. A tool's result is in the key, and so is what it reports."""
        if self.request.traits.keys() & {"tool result", "embedding"} or not self.uses_models:
            return None
        found = next((why for label, why in CHANGING.items() if label in self.reading.question.labels.sure), None)
        return None if found and self.reading.sets_task else found  # "Translate: what time is it?"

    @cached_property
    def stands_alone(self) -> bool:
        """Whether it is one question that wants prose, so that an answer written for the question alone will do."""
        request, reading, formats = self.request, self.reading, self.request.formats
        if request.traits.keys() - {"tools", "later sample"} or self.directives.no_cache:
            return False
        if formats.other or formats.text is not None or any(map(request.options.get, ("sources", "derived_from"))):
            return False
        # That answer was not made for this request, so its words are read under any profile.
        plain = request._replace(traits={}, profile=replace(request.profile, threshold=1))
        first = self if self.uses_models and "later sample" not in request.traits else replace(self, request=plain)
        if first.exact_only not in (None, *CHANGING.values()) or "json" in reading.instructions.lower():
            return False
        prompt, around = reading.prompt, reading.around
        if around.turns or ((around.frame or reading.layout.passages) and not prompt.question):
            return False
        if not prompt.turns_field:  # a list or a mapping among a library call's params may be a history
            return not any(x and isinstance(x, list | dict) for name, x in prompt.fields.items() if name != "tools")
        return [len(turn.get("content", ())) for turn in prompt.split_turns()[1]] == [1]  # no image, and no prefill

    @property
    def offers_tools(self) -> bool:
        return "tools" in self.request.traits or self.reading.offers_tools

    @property
    def passes_by(self) -> str | None:
        """Why a miss is neither stored nor shared with identical calls under way."""
        if self.bypass or not (self.request.automatic or self.request.can_compute):
            return self.bypass
        # A model with tools may look the state up, and its call of the tool is as good the next time.
        return None if self.changing == CHANGING[Label.LIVE] and self.offers_tools else self.changing

    @property
    def ttl(self) -> float | None:
        """An entry with sources lasts until they change."""
        options = self.request.options
        usual = None if options.get("sources") else self.request.profile.ttl
        limits = [each for each in (options.get("ttl", usual), self.max_ttl) if each is not None]
        return min(limits, default=None)

    @property
    def stale_while_revalidate(self) -> float:
        return self.request.options.get("stale_while_revalidate", self.request.profile.stale_while_revalidate)

    @property
    def after_error(self) -> RequestDirectives | None:
        """What may be served when the provider is down; None if nothing may."""
        asked = self.directives
        if not asked.stale_if_error or asked.no_cache or self.bypass or not self.serves:
            return None
        return asked._replace(max_stale=asked.stale_if_error)


def admit(request: Request, settings: Settings) -> Decision:
    mode, asked = MODES[settings.mode], request.directives
    if "embedding" in request.traits or (request.automatic and not request.can_compute):
        asked = asked._replace(max_stale=asked.max_stale or 0)  # nothing would refresh a stale entry
    bypass = "the cache was skipped" if asked.skip else None
    if request.automatic and not bypass:
        bypass = reason_for(request.traits, _NEVER_CACHED)
    max_ttl = settings.url_ttl if "linked content" in request.traits else None
    if max_ttl == 0:
        bypass = bypass or "it gives an image or a file by URL, whose content may have changed (see url_ttl)"
    elif max_ttl is not None:  # for entries that were stored before it was set
        asked = asked._replace(max_age=max_ttl if asked.max_age is None else min(asked.max_age, max_ttl))
    forwards = not asked.only_if_cached
    stores = forwards and not (bypass or asked.no_store)
    serves = mode.serves or not (request.automatic or request.can_compute)
    if not (serves or bypass):
        # A lookup in shadow mode is for comparing answers, and an embedding cannot be wrong.
        stores = stores and "embedding" not in request.traits
        bypass = None if stores and request.can_compute else "nothing is served in shadow mode"
    keeps_history = settings.history and not (asked.skip or asked.no_store)
    shares_errors = not settings.share_credentials
    return Decision(request, asked, bypass, serves, forwards, stores, keeps_history, shares_errors, max_ttl)


def reason_for(traits: Traits, table: dict[Trait, str]) -> str | None:
    return next((why.format(traits[trait]) for trait, why in table.items() if trait in traits), None)


def _text_length(node: object) -> int:
    """Images and files are not read, so they do not count."""
    if isinstance(node, dict):
        return sum(len(v) if k == "text" and isinstance(v, str) else _text_length(v) for k, v in node.items())
    return sum(map(_text_length, node)) if isinstance(node, list) else 0
