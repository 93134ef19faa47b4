"""How an entry looks in a terminal."""

import time
from typing import TYPE_CHECKING

from askonce.cli import output
from askonce.cli.output import Line

if TYPE_CHECKING:
    from askonce.core.entry import Entry

IDENTITY_HEADER = "ID / model"
CONTENT_HEADER = "Prompt / response"


def identity(entry: "Entry", with_namespace: bool) -> list[Line]:
    lines = [Line(entry.id), Line(entry.model, "dim")]
    return [*lines, Line(f"namespace {entry.namespace}", "dim")] if with_namespace else lines


def content(entry: "Entry", withheld: str | None = None) -> list[Line]:
    lines = [Line(entry.prompt), Line(entry.response, "dim")]
    if withheld:
        lines.append(Line(f"withheld: {withheld}", "yellow", wrap=True))
    elif entry.freshness == "stale":
        lines.append(Line("(stale)", "yellow"))
    return lines


def print_entry(entry: "Entry") -> None:
    created = time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(entry.created_at))
    lifetime = "never expires" if entry.ttl is None else f"ttl {entry.ttl:.15g} s"
    output.print_fields(
        [
            ("ID", entry.id),
            ("Namespace", entry.namespace),
            ("Model", entry.model),
            ("Params", entry.params_json),
            ("Tags", ", ".join(entry.tags) or "none"),
            ("Created", f"{created} ({output.duration(entry.age)} ago)"),
            ("Freshness", f"{entry.freshness}, {lifetime}"),
            ("Hits", f"{entry.hit_count:,}"),
            ("Tokens", f"{entry.tokens:,}" + (" (estimated from length)" if entry.tokens_estimated else "")),
        ]
    )
    output.say(f"\nPrompt:\n{entry.prompt}\n\nResponse:\n{entry.response}")
