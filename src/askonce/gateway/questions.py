"""What a request's own words rule out. The gateway, the replay of logs and LangChain all ask here."""

from askonce.matching.text import exclusions
from askonce.wire.api import Ask

# In a longer text, "today" or "random" is more often material than the point of the question.
_SHORT_QUESTION = 200


def bypass(ask: Ask) -> str | None:
    """Why the request must not be cached at all."""
    short = ask.ends_with_question and len(ask.question) <= _SHORT_QUESTION
    return ask.bypass or (exclusions.changing_answer(ask.question) if short else None)


def exact_only(ask: Ask) -> str | None:
    """Why the request must not be matched by meaning."""
    return ask.exact_only or exclusions.verbatim_task(ask.system)
