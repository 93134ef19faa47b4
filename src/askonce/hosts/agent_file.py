"""The lines that tell an agent when to use the cache, kept between two markers in its instructions file."""

_START, _END = "<!-- askonce:start -->", "<!-- askonce:end -->"
LINES = """\
## Memory (askonce)
- Before analysing code or researching, call `cache_query`. Check that a match covers your question, even with \
`answers: true`; one without often does.
- For an `outdated` entry, call `cache_read` with `diff: true`, and `cache_confirm` if it still holds.
- After costly work, call `cache_set` with a question that stands alone, the answer, `read_at` from your query, and \
`sources`: every symbol it rests on, as `path::Class.method`.
- To correct an entry, give its id in `replaces`. Do not store secrets, live data, file reads or greps.
"""


def with_lines(text: str, header: str = "") -> str:
    """`header` begins a new file."""
    block = f"{_START}\n{LINES}{_END}"
    if parts := _around_block(text):
        return block.join(parts)
    if not (text := text or header):
        return f"{block}\n"
    # The file ends as it did, so that removing the block restores it exactly.
    return f"{text}\n{block}\n" if text.endswith("\n") else f"{text}\n\n{block}"


def has_lines(text: str) -> bool:
    return _START in text


def has_more(text: str) -> bool:
    """Whether any of the text is the user's."""
    return bool((text.partition(_START)[0] + text.partition(_END)[2]).strip())


def without_lines(text: str, header: str = "") -> str:
    if (parts := _around_block(text)) is None:
        return text
    before, after = parts
    if not after:
        before = before.removesuffix("\n\n")
    elif before.endswith("\n\n"):
        before = before.removesuffix("\n")
    rest = before + after.removeprefix("\n")
    return "" if rest == header else rest


def _around_block(text: str) -> tuple[str, str] | None:
    if _START not in text and _END not in text:
        return None
    if text.count(_START) != 1 or text.count(_END) != 1 or text.index(_END) < text.index(_START):
        raise ValueError(f"it must have one {_START} and then one {_END}, or neither")
    return text.partition(_START)[0], text.partition(_END)[2]
