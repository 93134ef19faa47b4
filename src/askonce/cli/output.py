"""Printing. Results go to stdout and remarks to stderr; control characters in stored text are escaped."""

import json
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, NoReturn

import click

from askonce.core.text import to_bytes

EXIT_MISS = 1
EXIT_USAGE = 2
# As a shell reports death by SIGINT and SIGPIPE.
EXIT_INTERRUPTED = 130
EXIT_BROKEN_PIPE = 141

# Below this a table would have to cut its ids; the terminal may wrap it instead.
_MIN_WIDTH = 72
_PREVIEW_CHARS = 300

# Controls other than tab and newline, line separators, bidirectional overrides and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class Line(NamedTuple):
    """A line in a table's cell: cut to fit, unless it may wrap."""

    text: str
    style: str = ""
    wrap: bool = False


Cell = str | Sequence[Line]


def visible(text: str) -> str:
    """The text with terminal control characters escaped, as in `\\x1b`. Lines and tabs stay."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return visible(re.sub(r"[\t\r\n]+", " ", text))


def say(text: str = "") -> None:
    _write(visible(text) + "\n")


def note(text: str) -> None:
    click.echo(one_line(text), err=True)


def miss(reason: str | None = None) -> NoReturn:
    """End the command with the status for a miss or findings."""
    if reason:
        note(reason)
    raise click.exceptions.Exit(EXIT_MISS)


def print_json(value: object) -> None:
    """The library's results within it are given the shape that the MCP tools use."""
    from askonce.core.shapes import camel_cased

    _write(json.dumps(camel_cased(value), indent=2) + "\n")


def report(as_json: bool, value: object, sentence: str) -> None:
    if as_json:
        print_json(value)
    else:
        say(sentence)


def print_response(text: str) -> None:
    """Byte for byte into a pipe or file; made safe, and ending its line, on a terminal."""
    if sys.stdout.isatty():
        say(text.removesuffix("\n").removesuffix("\r"))
    else:
        _write_bytes(to_bytes(text))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    """The last column takes the width that the others leave."""
    from rich import box
    from rich.console import Console, Group
    from rich.table import Table
    from rich.text import Text

    def render(cell: Cell) -> Text | Group:
        if isinstance(cell, str):
            return Text(one_line(cell))
        return Group(
            *(
                Text(one_line(text), style, no_wrap=False, overflow="fold")
                if wrap
                else Text(one_line(text[:_PREVIEW_CHARS]), style, no_wrap=True, overflow="ellipsis")
                for text, style, wrap in cell
            )
        )

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, expand=True)
    for header in headers[:-1]:
        table.add_column(header, no_wrap=True, max_width=32)
    table.add_column(headers[-1], ratio=1)
    for row in rows:
        table.add_row(*map(render, row))
    console = Console(markup=False, emoji=False, highlight=False)
    console.width = max(console.width, _MIN_WIDTH)
    # Captured, since rich would answer a broken pipe with an exit status of its own.
    with console.capture() as captured:
        console.print(table)
    _write("".join(line.rstrip() + "\n" for line in captured.get().splitlines()))


def print_fields(fields: Iterable[tuple[str, object]], indent: str = "") -> None:
    """Labels and values, unwrapped so that a path can be copied. A value of None is left out."""
    shown = [(one_line(label), one_line(str(value))) for label, value in fields if value is not None]
    width = max((len(label) for label, _ in shown), default=0)
    for label, value in shown:
        say(f"{indent}{label:{width}}  {value}")


def print_section(title: str, fields: Mapping[str, object]) -> None:
    """Without fields, the title is left out too."""
    if fields:
        say(f"\n{title}")
        print_fields(fields.items(), "  ")


def counted(number: int, one: str = "entry", many: str = "entries") -> str:
    return f"{number:,} {one if number == 1 else many}"


def dollars(amount: float) -> str:
    size = abs(amount := round(amount, 6))
    return f"{'-' * (amount < 0)}${size:,.{4 if size >= 0.0001 else 6 if size else 2}f}"


def duration(seconds: float) -> str:
    """Rounded down to its largest unit."""
    for unit, length in (("d", 86_400), ("h", 3600), ("m", 60)):
        if seconds >= length:
            return f"{seconds // length:.0f}{unit}"
    return f"{max(0, int(seconds))}s"


def size(count: int) -> str:
    for unit, length in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if count >= length:
            return f"{count / length:.1f} {unit}"
    return f"{count} B"


def _write(text: str) -> None:
    _write_bytes(text.encode(sys.stdout.encoding, "replace"))


def _write_bytes(data: bytes) -> None:
    # An unbuffered stream may take only a part.
    rest = memoryview(data)
    while rest:
        rest = rest[sys.stdout.buffer.write(rest) :]
    sys.stdout.buffer.flush()
