"""Greetings, thanks and hesitations, which change nothing that is asked."""

import re

from askonce.matching.text.lexicon import AUXILIARIES, IMPERATIVES, QUESTION_WORDS

_BREAK = r"\s*[,.!:;…–—-]+\s*"
_GREETING = (
    r"(?:hi|hiya|hello|hey|heya|howdy|greetings|yo|dear|good (?:morning|afternoon|evening|day))"
    r"(?: (?:there|all|team|everyone|guys|folks|support|again|sir|madam|friend))?"
)
_PREAMBLE = (
    r"(?:(?:i have|i've got|just) )?(?:(?:a|one) )?(?:quick|small|simple|silly) (?:question|one|q)"
    r"|(?:i have|i've got|just) (?:a|one) question|sorry(?: to (?:bother|trouble) you)?|excuse me|by the way|btw"
    r"|(?:i )?hope (?:you are|you're) (?:doing )?well|(?:i was )?just wondering|out of curiosity"
)
_HESITATION = r"u+m+|u+h+m?|e+r+m+|h+m+"
_THANKS = (
    r"(?:(?:many|big) )?(?:thanks|thank you|thankyou|thx|cheers|tia|much appreciated|(?:i )?appreciate (?:it|your help))"
    r"(?: (?:so much|very much|a lot|a million|again|in advance|kindly|for (?:your|the|any) (?:help|time)))*"
    r"|(?:(?:kind|best) )?regards|please|pls|plz"
)
# Without a comma, "Hello world" and "Hey Jude" must keep their first word.
_OPENERS = "|".join(
    sorted(QUESTION_WORDS | AUXILIARIES | IMPERATIVES | {"i", "my", "please", "so", "um", "uh", "quick"})
)

_LEADING = re.compile(
    rf"\s*(?:(?:{_GREETING}|{_PREAMBLE}|thanks|thank you|so|well|okay|ok|yeah|oh|er)(?:{_BREAK}|\s+(?=(?:{_OPENERS})(?:'?\w\w?)?\b))"
    rf"|(?:{_HESITATION}|please|pls|plz|kindly)(?:{_BREAK}|\s+))",
    re.IGNORECASE,
)
_TRAILING = re.compile(rf"(?:(?<=[?.!])\s*|\s*[,;–—-]\s*|\s+)(?:{_THANKS})[\s.!?]*(?::-?\)\s*)?$", re.IGNORECASE)
_INNER = re.compile(rf"(?<=\s)(?:{_HESITATION}),?\s|(?:(?<=you )|(?<=\bi ))please\s", re.IGNORECASE)
# Where words are the subject, "thanks" may be the very word in question.
_ABOUT_WORDS = re.compile(
    r"\b(?:say|says|saying|said|means?|meaning|words?|phrase|spell|pronounce|define|synonyms?)\b", re.I
)
_NEEDS_OBJECT = re.compile(r"\b(?:to|of|for|with|a|the|my|is|give|giving|send|write|express|watch|and|or|no)$", re.I)
_TAIL_LENGTH = 120
_MAX_ROUNDS = 6


def without_courtesy(text: str) -> str:
    """A text that is nothing but courtesy is kept, since then the courtesy is the message."""
    bare = text.strip()
    for _ in range(_MAX_ROUNDS):
        if leading := _LEADING.match(bare):
            bare = bare[leading.end() :]
    tail = max(0, len(bare) - _TAIL_LENGTH)
    about_words = _ABOUT_WORDS.search(bare, tail)
    for _ in range(_MAX_ROUNDS):
        trailing = _TRAILING.search(bare, tail)
        if trailing is None:
            break
        kept = bare[: trailing.start()]
        if not kept.endswith(("?", ".", "!")) and (about_words or _NEEDS_OBJECT.search(kept, tail)):
            break
        bare = kept
    if not about_words and not tail:
        bare = _INNER.sub("", bare)
    return bare if any(character.isalnum() for character in bare) else text.strip()
