"""Greetings, thanks and hesitations, which change nothing that is asked."""

import re

from askonce.reading.lexicon import AUXILIARIES, IMPERATIVES, QUESTION_WORDS

# A hyphen between letters is no break: "hi-fi", "well-being".
_BREAK = r"(?!-\w)\s*[,.!:;…–—-]+\s*"
TIMES_OF_DAY = frozenset({"morning", "afternoon", "evening"})
_GREETING = (
    rf"(?:hi|hiya|hello(?!,? world)|hey|heya|howdy|greetings|yo|dear|good (?:{'|'.join(sorted(TIMES_OF_DAY))}|day))"
    r"(?: (?:there|all|team|everyone|guys|folks|support|again|sir|madam|friend))?"
)
_PREAMBLE = (
    r"(?:(?:i have|i've got|just) )?(?:(?:a|one) )?(?:quick|small|simple|silly) (?:question|one|q)"
    r"|(?:i have|i've got|just) (?:a|one) question|sorry(?: to (?:bother|trouble) you)?|excuse me|by the way|btw"
    r"|(?:i )?hope (?:you are|you're) (?:doing )?well|(?:i was )?just wondering|out of curiosity"
)
# In capitals, these are abbreviations: an HMM, the ER.
_HESITATION = r"(?-i:[Uu]+m+|[Uu]+h+m?|[Ee]+r+m+|[Hh]+m+)"
_THANKS = (
    r"(?:(?:many|big) )?(?:thanks|thank you|thankyou|thx|(?:i )?appreciate (?:it|your help|any help)"
    r"|(?:much|any help(?: is| would be)?(?: much| greatly)?) appreciated|have a (?:nice|good|great) day)"
    r"(?: (?:so much|very much|a lot|a million|again|in advance|kindly|for helping"
    r"|for (?:your|the|any) (?:help|time)))*"
    r"|(?:kind|best) regards|(?-i:cheers|regards)|please|pls|plz"
)
# Within a sentence these are a stroke, a sitcom and a noun.
_SIGN_OFF = r"(?<=[?.!])\s*tia|(?:(?<=[?.!])|[,;–—-])\s*(?:cheers|regards)"
# Without a comma, "Hello world" and "Hey Jude" must keep their first word.
_ASKING = "|".join(sorted(QUESTION_WORDS | AUXILIARIES | {"i", "my", "please", "so", "um", "uh", "quick"}))
_ASKS = rf"\s+(?!is what\b)(?=(?:{_ASKING})(?:'\w\w?|s|m|ve|n?'?t(?<!\bit))?\b)"
_ORDERS = rf"\s+(?=(?:{'|'.join(sorted(IMPERATIVES))})\b)"

_LEADING = re.compile(
    rf"\s*(?:(?:{_GREETING}|{_PREAMBLE}|thanks|thank you|so|okay|ok|yeah|oh)(?:{_BREAK}|{_ASKS}|{_ORDERS})"
    r"|(?:hi|hey|hello)\s+(?!world)(?=(?-i:[a-z]{5}))"
    rf"|(?:well|(?-i:[Ee]r))(?:{_BREAK}|{_ASKS})|(?:{_HESITATION}|please|pls|plz|kindly)(?:{_BREAK}|\s+))",
    re.IGNORECASE,
)
_TRAILING = re.compile(
    rf"(?:(?:(?<=[?.!])\s*|\s*[,;–—-]\s*|\s+)(?:{_THANKS})|{_SIGN_OFF})[\s.!?]*(?:(?::-?\)|[🙏🙂😊]+)\s*)?$",
    re.IGNORECASE,
)
_INNER = re.compile(rf"(?<=\s)(?<!\d\s)(?:{_HESITATION}),?\s|(?:(?<=you )|(?<=\bi ))please\s", re.IGNORECASE)
# Where words are the subject, "thanks" may be the very word in question.
_ABOUT_WORDS = re.compile(
    r"\b(?:say|says|saying|said|means?|meaning|words?|phrase|spell|pronounce|define|synonyms?)\b", re.I
)
_NEEDS_OBJECT = re.compile(
    r"\b(?:to|of|for|with|a|the|my|is|give|giving|send|write|express|watch|reply|and|or|no)$", re.I
)
_TAIL_LENGTH = 120
_MAX_ROUNDS = 6


def without_greeting(text: str) -> str:
    bare = text.strip()
    for _ in range(_MAX_ROUNDS):
        if not (leading := _LEADING.match(bare)):
            break
        bare = bare[leading.end() :]
    return bare


def without_courtesy(text: str) -> str:
    """A text that is nothing but courtesy is kept, since then the courtesy is the message."""
    bare = without_greeting(text)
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
