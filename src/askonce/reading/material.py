"""Telling the question in a prompt from the material it is about: code, a document, retrieved context.

Material must match, so whatever is not plainly an instruction is taken for material.
"""

import re
import textwrap
from typing import NamedTuple

from askonce.reading.courtesy import without_courtesy, without_greeting
from askonce.reading.lexicon import AUXILIARIES, IMPERATIVES, QUESTION_WORDS, synonyms, words
from askonce.reading.words import normalised, split

MAX_QUESTION_LENGTH = 400

_FENCE = re.compile(r"(?:^[ \t]*|(?<=[:.?] ))(?:```|~~~)([^\n`]{0,200})(?:\n|\Z)", re.MULTILINE)
_KEYWORD_LINE = (
    r"(?:def|class|fn|func|function) +\w+ *[(:{<]|import +[\w.{*]+(?: +(?:as|from) |,|;|\r?$)|from +[\w.]+ +import "
    r"|(?:const|let|var) +\w+ *[=:]|#include|#!/|SELECT |INSERT INTO|UPDATE \w+ SET|DELETE FROM|CREATE TABLE|\$ \w"
)
_SYNTAX = r"[{}]|==|!=|<=|=>|->|&&|\|\||[\w\]] ?[-+*/:]?= ?\S|\w\((?!s\))|\w\[|</\w|\"\"\""
_CODE = re.compile(rf"^[ \t]*(?:{_KEYWORD_LINE})|{_SYNTAX}", re.MULTILINE)
_INDENTED = re.compile(r"\n(?: {2,}|\t)\S")
_ASKING = QUESTION_WORDS | AUXILIARIES | IMPERATIVES
_OPENERS = _ASKING | {"i", "here", "briefly", "in", "tl", "tldr"}
_BOUNDARY = re.compile(r"(?<=[.?!:])\s+|\n\s*")
_LABEL = re.compile(r"\n\s*\w+:$")
_FORM_MARKS = re.compile(
    r"""(?<![.,;:!"'()–])[.,;:!"'()–]++(?!\w)"""  # tried once for a run of marks, not from each of them
    r"""|(?<![\w)])["'(]++|(?<=[^\W\d])[,-](?=[^\W\d])|(?<=\s)[–-]++(?=\s)"""
)
# Where there are sums or calls, brackets, dashes and exclamation marks are no mere punctuation.
_FORMULA = re.compile(r"[=<>^*+]|\w\((?!s\))|\d ?[-/] ?\(|\) ?[-/] ?\d|\d - \d")
_FORM_MARKS_IN_FORMULA = re.compile(r"""(?<![.,;:"'])[.,;:"']++(?!\w)""")
_NAMES_CODE = re.compile(
    r"\b(?:this|these|the|my|following|given|a) (?:[\w+#]+ )?"
    r"(?:code|function|method|snippet|program|script|class|command|query|regex|expression|sql|yaml|json|config)\b",
    re.IGNORECASE,
)
_POINTS_AT_CODE = re.compile(
    r"\b(?:this|following|my) (?:[\w+#]+ )?(?:code|function|snippet|script|command|regex|expression|sql|yaml)\b",
    re.IGNORECASE,
)
_POINTS = re.compile(r"\b(?:this|following|below|above)\b", re.IGNORECASE)
_MATERIAL = r"(?:piece of )?(?:code|function|snippet|text|document|article|passage)"
_POINTER = re.compile(rf"\b(?:(?:this|the following) {_MATERIAL}|the {_MATERIAL} (?:below|above))\b\W*$", re.I)
_PLAIN_SENTENCE = re.compile(r"[A-Z][a-z']*,?(?: [A-Za-z][\w'+#-]*,?){1,30}[.:!?]?\s*")
_HEAD = re.compile(r"([^\n]+?[:?.])[ \t]+(?=\S)|([^\n]+)\n+")
_ALIASES = synonyms(
    """python py python3 py3, javascript js node mjs, typescript ts, bash sh shell, go golang, rust rs, ruby rb,
    cpp c++ cxx, csharp cs c#, kotlin kt, yaml yml, markdown md, powershell ps1 pwsh, dockerfile docker,
    make makefile, diff patch, text txt plain plaintext"""
)
_SPACE_COUNTS_IN = words("make diff markdown text csv tsv whitespace")
_ABOUT_FORM = re.compile(
    r"indent|spac(?:e|ing)|\btabs?\b|\bblank|new.?line|line.?(?:end|break|feed|length)|carriage|\b(?:cr)?lf\b|\beol\b"
    r"|format|\blint|\bstyle|\bpep.?8|\balign|\bcolumn|\btrailing|\bbytes?\b|\bcharacters?\b|checksum|\bhash of"
    r"|\bfence",
    re.IGNORECASE,
)
# After a backslash, space decides whether the line goes on.
_TRAILING_SPACE = re.compile(r"(?<![ \t\\])[ \t]+$", re.MULTILINE)


class Material(NamedTuple):
    """A prompt, split into its question and the material that it is about."""

    question: str
    code: str = ""  # must match, but for what `code_form` overlooks
    prose: str = ""  # may differ in form
    languages: frozenset[str] = frozenset()  # as the fences name them


def split_off(prompt: str) -> Material:
    parts = _FENCE.split(prompt)
    if len(parts) == 1:
        return _split_unfenced(prompt)
    texts, labels = parts[::2], parts[1::2]
    outside = _split_unfenced("\n".join(texts[::2]), beside_fence=True)
    return outside._replace(
        code="\0".join([*(block.strip("\r\n") for block in texts[1::2]), outside.code]),
        languages=frozenset(_ALIASES.get(each, each) for each in (label.strip().lower() for label in labels)) - {""},
    )


def plain_instructions(*texts: str) -> list[str]:
    """Where all end by pointing at the material, "the code below" and "this function" are both "this"."""
    if not all(map(_POINTER.search, texts)):
        return list(texts)
    return [text[:1].upper() + _POINTER.sub("this.", text)[1:] for text in texts]


def prose_words(text: str) -> list[str]:
    """Words, numbers and symbols, less the punctuation that is only form."""
    return split((_FORM_MARKS_IN_FORMULA if _FORMULA.search(text) else _FORM_MARKS).sub(" ", normalised(text)))


def prose_form(text: str) -> list[str]:
    return [without_form(word) for word in prose_words(text) if word != "?"]


def without_form(word: str) -> str:
    """Identifiers and numbers keep their case and inner punctuation."""
    plain = word.replace("'", "").isalpha() and (word[1:].islower() or not word[0].islower())
    return word.lower() if plain else word


def code_form(material: Material) -> str:
    """The code as it must match. Without a question it may be there to be continued, so its form counts."""
    question, code, _, languages = material
    if not question.strip() or _ABOUT_FORM.search(question) or languages & _SPACE_COUNTS_IN:
        return code
    blocks = (_TRAILING_SPACE.sub("", block.replace("\r\n", "\n")) for block in code.split("\0"))
    return "\0".join(textwrap.dedent(block).strip("\n") for block in blocks)


def asks(sentence: str) -> bool:
    """Whether it is a question or an order, by its mark or its opening."""
    if sentence.endswith(("?", "？", "؟")):
        return True
    # Most sentences of a document are settled by their first word, in a tenth of the time.
    first = without_greeting(sentence[:MAX_QUESTION_LENGTH]).partition(" ")[0].lower()
    return first in _ASKING if first.isascii() and first.isalpha() else not _ASKING.isdisjoint(_opening(sentence)[:1])


def _opening(line: str) -> list[str]:
    said = split(without_courtesy(line[:MAX_QUESTION_LENGTH]).lower())
    return [word.partition("'")[0] for word in said if word[0].isalpha()][:2]


def _split_unfenced(prompt: str, beside_fence: bool = False) -> Material:
    text = prompt.strip("\r\n")
    found = None if beside_fence else _HEAD.match(text, 0, MAX_QUESTION_LENGTH)
    head, rest = (found[found.lastindex or 0], text[found.end() :]) if found else ("", "")
    introduces = head.rstrip().endswith(":")
    if _is_instruction(head) or _is_about_code(head):
        runs_on = introduces and found and found[1] and _CODE.search(rest.partition("\n")[0])
        opens_as_code = _CODE.search(" ".join(rest[:MAX_QUESTION_LENGTH].split()[:3]))
        if runs_on or (_POINTS_AT_CODE.search(head) and (introduces or opens_as_code)):
            return _split_code(f"{head}\n\n{rest}")
        # A short text that is handed over is material as much as a long one is.
        short = len(text) <= MAX_QUESTION_LENGTH and (_POINTS.search(head) or "?" not in rest)
        if short and introduces and rest and not (_CODE.search(rest) or _INDENTED.search(text)):
            return Material(head, prose=rest)
    if "\n" in text.strip() and (_CODE.search(text) or _INDENTED.search(text)):
        return _split_code(text)
    if len(text) <= MAX_QUESTION_LENGTH:
        return Material(text)
    is_dense_code = len(_CODE.findall(sample := text[:4000])) * 200 > len(sample)
    return Material("", code=text) if is_dense_code else _split_prose(without_courtesy(text))


def _split_code(text: str) -> Material:
    asked = []
    first, _, rest = text.partition("\n")
    set_off = _PLAIN_SENTENCE.fullmatch(first) and rest.startswith(("\n", "\r\n"))
    if set_off or _is_about_code(first) or (_is_instruction(first) and not _is_statement(first, rest)):
        asked, text = [first], rest.lstrip("\r\n")
    rest, _, last = text.rstrip().rpartition("\n")
    # A last line is the code's own unless it stands apart or asks.
    apart = last.endswith("?") or rest.endswith(("\n", "\n\r"))
    if rest and (_is_about_code(last) or (apart and _is_instruction(last))):
        asked, text = [*asked, last], rest
    return Material("\n".join(asked), code=text.rstrip("\r\n") + "\0")


def _is_about_code(line: str) -> bool:
    """A sentence such as "Your task is to finish the function below", whatever word it opens with."""
    sentence = line[:1].isupper() and len(line) <= MAX_QUESTION_LENGTH and not _CODE.search(line)
    return sentence and bool(_NAMES_CODE.search(line) or (_POINTS.search(line) and _is_instruction(line)))


def _is_statement(line: str, rest: str) -> bool:
    """`set x` or `UPDATE users` may open a script: an instruction ends like a sentence or stands apart."""
    apart = line.rstrip().endswith((".", ":", "?", "!")) or rest.startswith(("\n", "\r\n"))
    return not apart and not line.split()[0].istitle() and not _POINTS.search(line)


def _split_prose(text: str) -> Material:
    asked = []
    first = _BOUNDARY.search(text, 0, MAX_QUESTION_LENGTH // 2)
    if first and _is_instruction(text[: first.start()]):
        asked, text = [text[: first.start()]], text[first.end() :]
    label = _LABEL.search(text, max(0, len(text) - 40))  # a closing "Answer:"
    end = label.start() if label else len(text)
    boundaries = list(_BOUNDARY.finditer(text[:end].rstrip(), max(0, end - MAX_QUESTION_LENGTH // 2)))
    if boundaries and _is_instruction(last := text[boundaries[-1].end() : end]):
        asked, text = [*asked, last], f"{text[: boundaries[-1].start()]} {text[end:]}"
    return Material("\n".join(asked), prose=text)


def _is_instruction(line: str) -> bool:
    if not line[:1].isalnum() or len(line) > MAX_QUESTION_LENGTH or _CODE.search(line) or line.rstrip().endswith(";"):
        return False
    opening = _opening(line)
    if not opening or line.rstrip().endswith("?"):
        return bool(opening)
    if opening[0] in IMPERATIVES:
        return True
    # Narrative opens with these too ("When the war ended", "In 1990"), so they need a sign of asking.
    is_asked = opening[0] in QUESTION_WORDS | AUXILIARIES and opening[-1] in AUXILIARIES | {"you", "i"}
    return is_asked or (line.rstrip().endswith(":") and bool(opening[0] in _OPENERS or _POINTS.search(line)))
