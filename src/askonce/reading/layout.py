"""Finding the question and the retrieved passages in a prompt, with no template.

Text is taken for passages only where the prompt announces them. All other text is the frame, which must match.
"""

import re
from typing import NamedTuple

MAX_LENGTH, MAX_PASSAGES = 400_000, 400
_MAX_QUESTION, _MAX_PREAMBLE, _LEAST_LIST_ITEM, _MAX_HEADING = 1000, 600, 60, 80
QUESTION_MARK, PASSAGES_MARK = "\0question\0", "\0passages\0"

_NOUN = (
    "(?:contexts?|documents?|docs?|passages?|sources?|excerpts?|snippets?|chunks?|articles?|references?|results"
    "|knowledge(?: base)?|information)"
)
_CUE = re.compile(rf"\b{_NOUN}\b", re.IGNORECASE)
_LINE = r"^[ \t]*"
_RULE = re.compile(rf"{_LINE}(?:-{{3,}}|={{3,}}|\*{{3,}}|\"{{3}}|#{{3,}})[ \t]*$", re.MULTILINE)
_TAG = re.compile(rf"<((?:\w+[_-])?{_NOUN})>", re.IGNORECASE)
_LABEL = re.compile(
    rf"(?:{_LINE}|(?<=[.!] ))(?:#+ |\*\*)?(?:[\w-]{{1,20}} ){{0,2}}{_NOUN}\**:\**"
    rf"|{_LINE}#+ (?:\w+ ){{0,2}}{_NOUN}[ \t]*$|\b{_NOUN}\b[^\n.:]{{0,80}}:[ \t]*$",
    re.IGNORECASE | re.MULTILINE,
)
_ANNOUNCES = re.compile(
    rf"\b(?:following|retrieved|provided|given|these|relevant) (?:\w+ ){{0,3}}{_NOUN}\b"
    rf"|\b{_NOUN} (?:\w+ ){{0,3}}below\b",
    re.IGNORECASE,
)
_QUESTION = re.compile(
    rf"{_LINE}(?:#+ |\*\*)?(?:(?:user|customer)(?:'s)? )?(?:question|query|input)\**:\**\s*"
    rf"|{_LINE}#+ (?:user )?question[ \t]*\n\s*|<(?:question|query)>\s*",
    re.IGNORECASE | re.MULTILINE,
)
_CLOSING = re.compile(
    rf"{_LINE}(?:#+ |\*\*)?(?:(?:helpful|final|your) )?(?:answer|response)\**+:?\**+\s*+\Z|</(?:question|query)>"
    rf"|{_LINE}(?:#+ |\*\*)?(?:instructions?|rules|guidelines|chat history)(?:\**:|[ \t]*$)",
    re.IGNORECASE | re.MULTILINE,
)
_NUMBERED = re.compile(
    rf"{_LINE}(?:(?:#+ )?{_NOUN} ?[#\[]?\d+\]?[:.)]?|\[(?:{_NOUN} )?\d+\]:?|<{_NOUN}\b[^>\n]{{0,200}}>)"
    r"|(?:(?<=\[)|(?<=\), ))Document\((?=id=|metadata=|page_content=)",
    re.IGNORECASE | re.MULTILINE,
)
_LIST_ITEM = re.compile(rf"{_LINE}(?:\d+[.)]|[-*•]) ", re.MULTILINE)
_POSITION = re.compile(r"""\b(?:index|id|n|rank)=["']?\d{1,2}\b["']?""")
_BLANK_LINE = re.compile(r"\n[ \t]*\n\s*")
_ENDS_SENTENCE = re.compile(r"[.!?。][\"')\]]*$")
_GOES_ON = re.compile(
    r"(?:it|its|this|that|these|those|they|their|he|she|however|otherwise|then|also|but|and|next|finally)\b"
    r"|(?:\d+[.)]|[-*•|]) |step \d",
    re.IGNORECASE,
)
DESCRIBES_USER = (
    r"^(?:the |this )?(?:current )?(?:user|customer|client)(?:'s \w+| \w+)?(?::| (?:is|has|was|lives|prefers)\b)"
)
# The application's own words, which often follow the passages with nothing to set them apart.
_INSTRUCTION = re.compile(
    r"^(?:(?:please|always|never|only|do not|don't) )?"
    r"(?:answer|reply|respond|cite|say|speak|write|be|keep|address)\b"
    rf"|^you are\b|^if you (?:don't|do not|cannot|can't) (?:know|find)|\b(?:the|this|above) context\b|^today\b"
    rf"|{DESCRIBES_USER}",
    re.IGNORECASE | re.MULTILINE,
)


class Layout(NamedTuple):
    """A text in three parts."""

    frame: str  # with a mark in place of the question and of the passages
    question: str = ""
    passages: tuple[str, ...] = ()


def split_system(text: str) -> Layout:
    return Layout(text) if len(text) > MAX_LENGTH or "\0" in text else _cut_passages(text)


def split_user(text: str, question: str | None = None) -> Layout:
    """`question` is the application's word for it. A text with no passages is otherwise all question."""
    if len(text) > MAX_LENGTH or "\0" in text:
        return Layout(text, question) if question else Layout("", text)
    if question:
        before, found, after = text.rpartition(question)
        frame = before + QUESTION_MARK + after if found else text
        return Layout("", question) if text == question else _cut_passages(frame)._replace(question=question)
    if "\n" in text:
        for start, end in _question_spans(text):
            found_in = _cut_passages(text[:start] + QUESTION_MARK + text[end:])
            if found_in.passages:
                return found_in._replace(question=text[start:end].strip())
    return Layout("", text)


def _question_spans(text: str) -> list[tuple[int, int]]:
    """Where the question may be, likeliest first."""
    spans = []
    labels = list(_QUESTION.finditer(text))
    for label in labels[-1:] + labels[:1]:
        ends = (each.search(text, label.end()) for each in (_CLOSING, _LABEL, _RULE, _TAG))
        spans.append((label.end(), min((end.start() for end in ends if end), default=len(text))))
    last = "" if labels else text.rstrip().rpartition("\n\n")[2].strip()
    if last and not _INSTRUCTION.search(last) and (last.endswith("?") or not _ENDS_SENTENCE.search(last)):
        spans.append((start := text.rindex(last), start + len(last)))
    spans = [(start, start + len(text[start:end].rstrip())) for start, end in spans]
    # After a label, a passage that is itself a question and its answer must not be taken for the question.
    return [(start, end) for start, end in spans if 0 < end - start <= _MAX_QUESTION and "\n\n" not in text[start:end]]


def _cut_passages(text: str) -> Layout:
    if (span := _region(text)) is None:
        return Layout(text)
    start, end = span
    pieces = [piece.strip() for piece in _pieces(text[start:end].strip("\n"))]
    if len(pieces) > 2 * MAX_PASSAGES:
        return Layout(text)
    fixed = [piece for piece in pieces if _INSTRUCTION.search(piece)]
    passages = tuple(piece for piece in pieces if piece and piece not in fixed)
    if not 0 < len(passages) <= MAX_PASSAGES:
        return Layout(text)
    return Layout("\n".join([text[:start].rstrip(), PASSAGES_MARK, *fixed, text[end:].lstrip()]), "", passages)


def _region(text: str) -> tuple[int, int] | None:
    if not _CUE.search(text):
        return None
    for tag in list(_TAG.finditer(text))[:3]:  # the instructions may name the tag before they use it
        if (close := text.rfind(f"</{tag[1]}>")) > tag.end() and not _is_mentioned(text, tag):
            return tag.end(), close
    rules = list(_RULE.finditer(text))
    if (start := _start_of_passages(text, rules)) is None:
        return None
    end = found.start() if (found := _CLOSING.search(text, start)) else len(text)
    if (asked := text.find(QUESTION_MARK, start)) >= 0:
        label = [each.start() for each in _QUESTION.finditer(text, start, asked) if each.end() == asked]
        end = min(end, label[0] if label else asked)
    closing = [rule.start() for rule in rules if start <= rule.start() < end]
    opened_by_rule = any(rule.end() == start for rule in rules)
    return start, closing[-1] if closing and opened_by_rule else end


def _start_of_passages(text: str, rules: list[re.Match[str]]) -> int | None:
    label, first_rule = _LABEL.search(text), rules[0].start() if rules else 0
    is_introduced = rules and (_CUE.search(text, 0, first_rule) or QUESTION_MARK in text[:first_rule])
    # A rule straight after the label is where the passages begin. So is one after worked examples.
    if is_introduced and (not label or len(rules) > 1 or not text[label.end() : first_rule].strip()):
        return rules[0].end()
    if label:
        return label.end()
    announced = _ANNOUNCES.search(text)
    if announced and (gap := _BLANK_LINE.search(text, announced.end(), announced.end() + _MAX_PREAMBLE)):
        return gap.end()
    return numbered.start() if (numbered := _NUMBERED.search(text)) else None


def _is_mentioned(text: str, tag: re.Match[str]) -> bool:
    return text[tag.end() :].startswith((" tag", "</")) or text[: tag.start()].endswith(("the ", "in "))


def _pieces(region: str) -> list[str]:
    if len(marks := list(_NUMBERED.finditer(region))) > 1 or (marks and not region[: marks[0].start()].strip()):
        # A tag's other attributes, such as the title, are part of the passage.
        kept = [_POSITION.sub("", each[0]) if "<" in each[0] else "" for each in marks]
        ends = [*(each.start() for each in marks[1:]), len(region)]
        pieces = [tag + region[mark.end() : end] for tag, mark, end in zip(kept, marks, ends, strict=True)]
        *last, trailing = _BLANK_LINE.split(pieces[-1].rstrip())
        if last and _INSTRUCTION.search(trailing):
            pieces[-1:] = ["\n\n".join(last), trailing]
        return [region[: marks[0].start()].strip("[ \n"), *(piece.rstrip().rstrip(",]") for piece in pieces)]
    if "```" in region:  # the order of code matters
        return [region]
    if _RULE.search(region):
        return _RULE.split(region)
    items = _LIST_ITEM.split(region)
    if len(items) > 2 and not items[0].strip():  # short items are more likely the steps of one passage
        return items if min(map(len, items[1:])) >= _LEAST_LIST_ITEM else [region]
    return _joined(_BLANK_LINE.split(region) if _BLANK_LINE.search(region) else region.split("\n"))


def _joined(paragraphs: list[str]) -> list[str]:
    """A heading belongs to what follows it, and a paragraph that goes on from another belongs to that."""
    pieces: list[list[str]] = []
    is_open = False
    for paragraph in filter(None, map(str.strip, paragraphs)):
        if pieces and (is_open or _GOES_ON.match(paragraph)) and not _INSTRUCTION.match(paragraph):
            pieces[-1].append(paragraph)
        else:
            pieces.append([paragraph])
        is_heading = len(paragraph) <= _MAX_HEADING and not _ENDS_SENTENCE.search(paragraph)
        is_metadata = all(re.match(r"\w+: \S", line) for line in paragraph.split("\n")) and "ontent: " not in paragraph
        is_open = paragraph.endswith(":") or ((is_heading or is_metadata) and not _ENDS_SENTENCE.search(paragraph))
    return ["\n".join(each) for each in pieces]
