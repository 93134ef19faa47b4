"""Whether a reply is stored, and whether it may then be served by meaning."""

import logging
import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from askonce.config.settings import Settings
from askonce.reading import answer as answers
from askonce.reading.labels import Label
from askonce.rules.admit import Decision, reason_for
from askonce.rules.formats import format_fault, has_broken_json
from askonce.rules.request import Choice, ParsedReply, Trait, Traits

log = logging.getLogger("askonce")

_NOT_STORED: dict[Trait, str] = {
    "server tool": "the answer rests on a search or a tool that the provider ran",
    "usage missing": "the reply counts no tokens, unlike this model's other replies, so it may be an error message",
    "no-store": "the provider sent Cache-Control: no-store (see ignore_no_store)",
    "varies": "the reply's Vary names what is not in the key (see key_headers and ignore_headers)",
}
_EXACT_ONLY: dict[Trait, str] = {
    "reports on prompt": "the reply reports on this very text",
    "signed reasoning": "the answer holds reasoning that is signed for this very prompt",
}
_BAD_ENDINGS = {"refused": "the answer was refused or filtered", "unfinished": "the answer did not finish"}
# A cut answer has reached its request's limit within this margin, since servers count a little differently.
_LIMIT_SHARE, _LIMIT_SLACK = 0.9, 8
_BYTES_PER_TOKEN = 3  # on the low side, for a stream that counts no tokens
# Some gateways send their own failures as the text of a successful reply. No model ran, so no tokens are counted.
_MAX_ERROR_LENGTH = 1000
_ERROR_LABEL = re.compile(r"\W{0,4}(?:\w+\W{1,2}){0,2}\w*(?:error|exception)\W{0,2}\d{0,3}[\]:]", re.IGNORECASE)
_FAILURE = re.compile(
    r"error|exception|fail|unavailable|overload|time.?d?.?out|rate.?limit|too many|quota|capacity|exceed|insufficient"
    r"|try again|retry|went wrong|unable to|could not|upstream|gateway|unauthori|forbidden|denied|invalid|expired"
    r"|not (?:found|available|enough)|no (?:\w+ )?available|maintenance|\bbusy|\b(?:40[0-4]|429|50[0-4]|529)\b"
    r"|\bcredits?\b|balance is|api key|blocked|throttl|temporarily|unreachable|connection (?:re|lost|closed)"
    r"|错误|失败|异常|重试|不足",
    re.IGNORECASE,
)


class Storage(NamedTuple):
    """What becomes of a reply."""

    text: str  # what a person would call the answer
    refusal: str | None = None  # why it is not stored
    exact_only: str | None = None  # why it is served only for the very same request
    is_random: bool = False  # so that identical calls under way must not get it either


def keep(decision: Decision, reply: ParsedReply, settings: Settings, now: float) -> Storage:
    """With several choices, the least usable one decides."""
    if not reply.choices:
        return Storage("", refusal="the reply is an error")
    formats, judged = decision.request.formats, list(map(_judge, reply.choices))
    text, refusal, exact_only, _ = max(judged, key=lambda each: (bool(each.refusal), bool(each.exact_only)))
    if not refusal:
        texts = [choice.text for choice in reply.choices if not choice.tool_calls]
        if decision.offers_tools and not decision.request.automatic:  # the library is given a tool's call as JSON
            texts = [each for each in texts if not answers.is_structured(each)]
        refusal = _refusal_by_content(decision, reply, settings) or (decision.changing if texts else None)
        if not refusal and (sign := _passing(decision, texts, now)):
            return Storage(text, f"the answer holds {sign.what}", is_random=sign.label == Label.RANDOM)
        if not refusal and answers.declines(text, decision.uses_models):
            refusal = "the answer only apologises or declines"
        refusal = refusal or veto(decision.request.key.prompt, text, settings)
        exact_only = exact_only or (None if formats.text is None else "the answer is data in a given format")
    several = "the reply has several answers" if len(judged) > 1 else None
    return Storage(text, refusal, exact_only or several or reason_for(reply.traits, _EXACT_ONLY) or decision.exact_only)


def veto(prompt: str, answer: str, settings: Settings) -> str | None:
    """What holds even for an answer that an agent asks to have stored."""
    if not answer.strip():
        return "the answer is empty"
    try:
        allowed = settings.should_store is None or settings.should_store(prompt, answer)
        return None if allowed else "should_store said no"
    except Exception as fault:
        log.warning("askonce: should_store raised %s", type(fault).__name__)
        return "should_store failed"


def refusal_by_traits(traits: Traits, settings: Settings) -> str | None:
    heeded = {trait: why for trait, why in _NOT_STORED.items() if trait != "no-store" or not settings.ignore_no_store}
    return reason_for(traits, heeded)


def refusal_of_vector(numbers: Sequence[float]) -> str | None:
    """A server that has failed, or has run out of memory, may send such a vector as if nothing were wrong."""
    return None if any(numbers) and math.isfinite(sum(numbers)) else "they are all zeros, or hold NaN"


def _refusal_by_content(decision: Decision, reply: ParsedReply, settings: Settings) -> str | None:
    formats = decision.request.formats
    if refusal := refusal_by_traits(reply.traits, settings):
        return refusal
    if _reads_as_error(reply):
        return "the reply counts no tokens, and reads as an error message"
    for choice in reply.choices:
        if choice.ending == "cut" and not _reaches(formats.limit, choice, reply.output_tokens):
            return "the answer was cut by a limit that the request did not set"
        if fault := format_fault(choice, formats):
            return fault
        if has_broken_json(choice, lambda: decision.reading.all_text):
            return "the answer holds broken JSON, or none"
    return None


def _reaches(limit: int, choice: Choice, tokens: int | None) -> bool:
    tokens = tokens or len("".join([choice.text, *choice.tool_calls]).encode(errors="replace")) // _BYTES_PER_TOKEN
    return 0 < limit <= (tokens + _LIMIT_SLACK) / _LIMIT_SHARE


def _passing(decision: Decision, texts: list[str], now: float) -> answers.Sign | None:
    """What shows that the answer will not hold the next time."""
    # The classifier is costly, and what it finds counts only if the question points the same way.
    classified = decision.uses_models and _points_to(decision, answers.Sign(Label.LIVE, "", sure=False))
    signs = (sign for text in texts for sign in answers.signs(text, now, lambda: decision.reading.all_text, classified))
    return next((sign for sign in signs if sign.sure or _points_to(decision, sign)), None)


def _points_to(decision: Decision, sign: answers.Sign) -> bool:
    if "tool result" in decision.request.traits:
        return False
    if not decision.uses_models:
        return sign.is_telling
    asked = decision.reading.question
    points = sign.label in asked.labels.possible or (sign.is_telling and asked.form_only is not None)
    return points and not decision.reading.sets_task


def _reads_as_error(reply: ParsedReply) -> bool:
    """A stream need not count its tokens, so there it takes a text that is labelled as an error."""
    text = reply.choices[0].text
    if reply.output_tokens or len(text) > _MAX_ERROR_LENGTH:
        return False
    return bool(_ERROR_LABEL.match(text) or ("no usage" in reply.traits and _FAILURE.search(text)))


def _judge(choice: Choice) -> Storage:
    text = "\n".join(filter(None, [choice.text, *choice.tool_calls]))
    if refusal := _BAD_ENDINGS.get(choice.ending):
        return Storage(text, refusal)
    if not text.strip():
        return Storage(text, refusal="the answer is empty")
    if choice.ending == "cut":
        return Storage(text, exact_only="the answer was cut by the token limit")
    if choice.tool_calls:  # their arguments come from this very wording
        return Storage(text, exact_only="the answer calls tools")
    return Storage(text)
