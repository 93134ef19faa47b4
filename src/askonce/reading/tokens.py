"""A question as tokens, with its form (case, spacing, punctuation, contractions) taken out."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from askonce.core.words import UNSPACED
from askonce.reading import quantities, spelling
from askonce.reading.lexicon import AUXILIARIES, CLITICS, CONTRACTIONS, DETERMINERS, FRAMING, FUNCTION_WORDS, words
from askonce.reading.words import normalised, remembered, stem

Kind = Literal["word", "number", "literal"]


class Token(NamedTuple):
    """One word, number or literal of a question."""

    text: str  # lower case, unless it is a literal: an identifier, path, symbol or quotation
    raw: str
    kind: Kind
    stem: str
    after_break: bool = False  # punctuation comes before it
    opens_sentence: bool = False
    capitalised: bool = False  # where a capital marks a name
    known: bool = True

    @property
    def is_content(self) -> bool:
        return self.kind != "word" or self.capitalised or not (self.text in FUNCTION_WORDS or self.text in FRAMING)

    @property
    def is_name(self) -> bool:
        """A word with a capital, a lone letter, or any word that the dictionary lacks."""
        return self.kind == "word" and (self.capitalised or not self.known or len(self.text) == 1)

    def respelled(self, text: str, known: bool = True) -> "Token":
        return self._replace(text=text, stem=_stem(text), known=known)

    def corrected(self) -> "Token":
        likely = () if self.known else spelling.corrections(self.text)
        return self.respelled(likely[0]) if likely else self


_DETACHED = re.compile(r"(?<=\w) (n't|'(?:s|m|re|ve|ll|d))\b", re.IGNORECASE)
_PIECE = re.compile(
    rf"""`(?P<code>[^`]+)`|"(?P<double>[^"]+)"|(?<![\w'])'(?P<single>[^'\s](?:[^']*[^'\s])?)'(?!\w)
    |[{UNSPACED}]|[^\s{UNSPACED}]+""",
    re.VERBOSE,
)
# "open?Thanks" and "red,green" are missing a space; "a.b" and "1,000" are not.
_RUN_TOGETHER = re.compile(r"(?<![^\s(])([A-Za-z]{2,}(?:[,?!;]|\.{2,}))(?=[A-Za-z]+(?:[\s,?!]|\.?$))")
_RUN_ON = re.compile(r"(?<=[a-z]{2}\.)(?=(?:How|What|Why|When|Where|Can) (?:do|does|is|can|should|I)\b)")
_WORD = re.compile(r"[^\W\d_]+(?:['/–-][^\W\d_]+)*")
_CAMEL = re.compile(r"[a-z]{2,}[A-Z]")
_ACRONYM = re.compile(r"(?:[A-Za-z]\.)+[A-Za-z]")
_NUMBER = r"(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:[.:]\d+)*"
_QUANTITY = re.compile(rf"([$£€¥₹]?)(-?{_NUMBER})(?:(st|nd|rd|th)|(%|[$£€¥₹])|-?([A-Za-z]+(?:-[A-Za-z]+)*))?", re.I)
_ARITHMETIC = re.compile(r"[\d.,()+*/^=<>×÷-]+")
_FORMULA = re.compile(r"[=<>^*+|×÷{}\[\]]|\w\(|\d\s*[-/]\s*[\d(]")
_NEVER_NAMES = FUNCTION_WORDS - {"a", "may", "will"}
_BEFORE_PRONOUN = AUXILIARIES - {"is", "are"} | {"which", "how", "no"}
_TAKES_SYMBOL = words("does the a an is of use using between and or versus with type")
_COMMANDS = words("cd cp docker git grep ls mv npm pip rm rsync tar")
_ARGUMENTS = words(". .. - --")
_SIGNS = {"&": "and", "%": "percent", "$": "dollars", "£": "pounds", "€": "euros", "¥": "yen", "₹": "rupees"}
# Feet and inches, a derivative, and a "not" in code.
_MARKED = re.compile(r"""((?:\d+|[a-zA-Z])['"]|![A-Za-z]\w*)([.,?]*)""")


def tokenize(text: str) -> tuple[Token, ...]:
    text = _RUN_TOGETHER.sub(r"\1 ", _DETACHED.sub(r"\1", normalised(text).replace("``", '"').replace("''", '"')))
    text = _RUN_ON.sub(" ", text)
    tokens: list[Token] = []
    brackets_count = _FORMULA.search(text) is not None
    pieces = list(_PIECE.finditer(text))
    punctuation = "."
    for position, piece in enumerate(pieces):
        if piece.lastgroup:
            quoted = piece[piece.lastgroup]
            tokens.append(_literal(f'"{quoted.strip()}"' if quoted.strip() else piece[0]))
            punctuation = ""
            continue
        before, core, after = _split(piece[0], brackets_count)
        is_inner = bool(tokens) and position < len(pieces) - 1
        named = is_inner and tokens[-1].text in _TAKES_SYMBOL
        is_argument = piece[0] in _ARGUMENTS and any(token.text in _COMMANDS for token in tokens[-3:])
        if is_argument or (not core and (named or piece[0] in ("()", "[]"))):
            before, core, after = "", piece[0], ""  # "git add .", "what does ; do"
        elif marked := _MARKED.fullmatch(piece[0]):
            before, core, after = "", marked[1], marked[2]
        elif named and tokens[-1].text == "does" and after in ("!", "?"):
            core, after = core + after, ""  # "what does save! do"
        elif core == "-" and is_inner and _operands(tokens[-1].text, pieces[position + 1][0]):
            pass  # a minus
        elif core in ("-", "–", "--") and not (brackets_count or named):
            before, core = ",", ""
        punctuation += before
        for token in _read_chunk(core) if core else ():
            opens_sentence = bool(punctuation) and any(mark in punctuation for mark in ".?!:")
            capital = token.kind == "word" and token.raw[0].isupper() and token.text != "i"
            capital = capital and not (token.text in _NEVER_NAMES and token.raw.istitle())
            capitalised = capital and not (opens_sentence and (token.raw[1:].islower() or token.raw == "A"))
            tokens.append(Token(*token[:4], bool(punctuation), opens_sentence, capitalised, token.known))
            punctuation = ""
        punctuation += after
    return tuple(_with_numbers(_unless_shouted(tokens)))


def _operands(*texts: str) -> bool:
    bare = [text.rstrip("?.").lower() for text in texts]
    return all((len(text) == 1 and text not in "ai") or quantities.read_number([text], 0)[1] for text in bare)


def _split(chunk: str, brackets_count: bool) -> tuple[str, str, str]:
    rest = chunk.lstrip("(\"'[,?!")
    core = rest.rstrip(".,;:!?\"')]")
    before, after = chunk[: len(chunk) - len(rest)], rest[len(core) :]
    if brackets_count:
        opening, closing = before.lstrip("\"',?"), after.rstrip("\"'.,;:?!")
        return "", opening + core + closing, after[len(closing) :]
    if after.startswith("!") and core.isdigit():  # a factorial
        return before, core + "!", after[1:]
    return before, core, after


@remembered(8192, 40)
def _read_chunk(chunk: str) -> Sequence[Token]:
    if chunk in _SIGNS:
        return [_word(_SIGNS[chunk], chunk)]
    if _ACRONYM.fullmatch(chunk):
        return _read_word(chunk.replace(".", ""))
    if _WORD.fullmatch(chunk) and not _CAMEL.match(chunk) and "/" not in chunk:
        return [token for part in re.split("[–-]", chunk) for token in _read_word(part)]
    if (quantity := _QUANTITY.fullmatch(chunk)) and _is_unit(quantity[5], chunk):
        currency, digits, ordinal, sign, unit = quantity.groups()
        measure = [token for part in (currency, sign, unit) if part for token in _read_chunk(part)]
        return [_number(digits + (ordinal or "").lower(), chunk), *measure]
    if _ARITHMETIC.fullmatch(chunk):
        return [_number(x, x) if x[0].isdigit() else _literal(x) for x in re.findall(rf"{_NUMBER}|.", chunk)]
    return [_literal(chunk)]


def _is_unit(suffix: str | None, chunk: str) -> bool:
    """Letters after digits are a unit ("5kg", "2-hour") or a short tag ("2fa"), unless they make an id."""
    return suffix is None or "-" in chunk or suffix.lower() in quantities.UNITS or len(suffix) <= 2


def _read_word(raw: str) -> list[Token]:
    text = raw.lower()
    head, apostrophe, tail = text.rpartition("'")
    if text in CONTRACTIONS:
        text = CONTRACTIONS[text]
    elif apostrophe + tail in CLITICS:
        text = f"{head} {CLITICS[apostrophe + tail]}"
    first, *others = text.split()
    return [_word(first, raw[: len(first)] if others else raw), *(_word(other, other) for other in others)]


def _word(text: str, raw: str) -> Token:
    text = spelling.american(text)
    return Token(text, raw, "word", _stem(text), known=spelling.is_word(text))


def _stem(text: str) -> str:
    return text if text in FUNCTION_WORDS else stem(text)


def _number(digits: str, raw: str) -> Token:
    return Token(text := digits.replace(",", ""), raw, "number", text)


def _literal(text: str) -> Token:
    return Token(text, text, "literal", text)


def _unless_shouted(tokens: list[Token]) -> list[Token]:
    """In ALL CAPS or Title Case, a capital says nothing."""
    small = [token for token in tokens[1:] if token.text in FUNCTION_WORDS and token.text not in ("i", "a", "'s")]
    plain = [token for token in tokens if token.kind == "word" and token.raw.islower() and token.is_content]
    if not plain and any(token.capitalised for token in small):
        return [token._replace(capitalised=False) for token in tokens]
    return tokens


def _with_numbers(tokens: list[Token]) -> Iterator[Token]:
    texts, at, counted = [token.text for token in tokens], 0, False
    while at < len(tokens):
        token = tokens[at]
        value, end = quantities.read_number(texts, at)
        is_cardinal = end > at and not (end == at + 1 and _is_pronoun_one(tokens, at))
        if number := str(value) if is_cardinal else quantities.ORDINALS.get(token.text):
            yield token._replace(text=number, stem=number, kind="number", capitalised=False)
        elif counted and token.text in quantities.UNITS:
            yield token._replace(stem=stem(quantities.UNITS[token.text]), known=True, capitalised=False)
        else:
            yield token
        at, counted = max(end, at + 1), end > at or token.kind == "number"


def _is_pronoun_one(tokens: list[Token], at: int) -> bool:
    """ "Which one", "a new one" and "how does one" count nothing."""
    if tokens[at].text != "one":
        return False
    before = [token.text for token in tokens[max(0, at - 2) : at]]
    counts = at + 1 < len(tokens) and tokens[at + 1].is_content and not tokens[at + 1].after_break
    pointed_at = bool(before) and (before[-1] in _BEFORE_PRONOUN or before[0] in DETERMINERS)
    return pointed_at and not (counts and tokens[at + 1].text in quantities.UNITS)
