"""How entries and reviews look in a terminal."""

import json
import re
import time
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import click

from askonce.cli import output
from askonce.cli.output import Cell, Line

if TYPE_CHECKING:
    from askonce.cache import Cache
    from askonce.core.entry import Entry
    from askonce.core.reports import Review


class EntryRow(NamedTuple):
    """An entry in a table, with the cells that stand between its id and its text."""

    entry: "Entry"
    cells: Sequence[Cell]
    withheld: str | None = None


def full_id(cache: "Cache", id: str, namespace: str | None = None) -> str:
    """The start of an id will do, if only one entry has it."""
    listed = cache.entries(containing=id, limit=2, namespace=namespace) if re.fullmatch("[0-9a-f]{6,31}", id) else []
    ids = [each.entry.id for each in listed if each.entry.id.startswith(id)]
    if len(ids) > 1:
        raise click.UsageError(f"several entries have an id that starts with {id}; give more of it")
    return ids[0] if ids else id


def print_entries(headers: Sequence[str], rows: Iterable[EntryRow], namespace: str | None) -> None:
    """`namespace` is None for the cache's own, which is then not shown."""
    output.print_table(
        ["ID / model", *headers, "Prompt / response"],
        (
            [_identity(entry, namespace is not None), *cells, _content(entry, withheld)]
            for entry, cells, withheld in rows
        ),
    )


def _identity(entry: "Entry", with_namespace: bool) -> list[Line]:
    lines = [Line(entry.id), Line(entry.model, "dim")]
    if route := _route(entry):
        lines.append(Line(route, "dim"))
    return [*lines, Line(f"namespace {entry.namespace}", "dim")] if with_namespace else lines


def _content(entry: "Entry", withheld: str | None) -> list[Line]:
    lines = [Line(entry.prompt), Line(entry.response, "dim")]
    if withheld:
        lines.append(Line(f"withheld: {withheld}", "yellow", wrap=True))
    elif entry.freshness == "stale":
        lines.append(Line("(stale)", "yellow"))
    return lines


def _route(entry: "Entry") -> str | None:
    """The API that an entry came through, if it is the gateway's."""
    return f"/v1{entry.params.get('@route', '')}" if entry.principal and not entry.is_vouched else None


def _request_fields(entry: "Entry") -> list[tuple[str, str]]:
    """A gateway key holds the body's fields, and under names with one `@` what came with the body."""
    params = entry.params
    beside = {name[1:]: params.pop(name) for name in list(params) if name.startswith("@") and name[1:2] != "@"}
    caller, _, users = entry.principal.partition(":")
    credentials = "any" if caller in ("shared", "recorded") else f"hash {caller[:12]}"
    return [
        ("Route", _route(entry) or ""),
        *((name.capitalize(), str(value)) for name, value in beside.items() if name != "route"),
        ("Credentials", credentials),
        ("End user", ", ".join(f"hash {user[:12]}" for user in users.split(",") if user) or "none"),
        (
            "Fields",
            ", ".join(f"{name.replace('@@', '@')}={json.dumps(value)}" for name, value in params.items()) or "none",
        ),
        ("Matched", "exactly only" if entry.exact_only else "exactly or by meaning"),
    ]


def print_entry(entry: "Entry") -> None:
    from askonce.engine.stored_replies import other_texts

    created = time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(entry.created_at))
    lifetime = "never expires" if entry.ttl is None else f"ttl {entry.ttl:.15g} s"
    output.print_fields(
        [
            ("ID", entry.id),
            ("Namespace", entry.namespace),
            ("Model", entry.model),
            *(_request_fields(entry) if _route(entry) else [("Params", entry.params_json)]),
            ("Exact only", entry.why_exact or None),
            ("Tags", ", ".join(entry.tags) or "none"),
            ("Created", f"{created} ({output.duration(entry.age)} ago)"),
            ("Freshness", f"{entry.freshness}, {lifetime}"),
            ("Hits", f"{entry.hit_count:,}"),
            ("Tokens", f"{entry.tokens:,}" + (" (estimated from length)" if entry.tokens_estimated else "")),
        ]
    )
    output.say(f"\nPrompt:\n{entry.prompt}\n\nResponse:\n{entry.response}")
    for name, text in other_texts(entry):
        output.say(f"\nAlso served, {name}:\n{text}")


def print_review(review: "Review", with_namespace: bool) -> None:
    where = f" in {review.namespace}" if with_namespace else ""
    output.say(output.one_line(f"{review.outcome}: entry {review.entry_id}{where}"))
    fields = {
        "Review": f"{review.id}, seen {output.counted(review.count, 'time', 'times')}",
        "From": f"{review.caller}, for {review.model}" if review.model else None,
        "Asked": review.asked,
        "Stored": review.stored,
        "Stored answer": _noting_cut(review.answer, review.answer_length),
        "Fresh answer": review.fresh_answer and _noting_cut(review.fresh_answer, review.fresh_answer_length),
        "Why": review.reason,
        "Verdict": review.verdict and review.verdict + ", for all callers" * review.all_callers,
    }
    output.print_fields(fields.items(), "  ")
    output.say()


def _noting_cut(text: str, length: int) -> str:
    return text if length <= len(text) else f"{text} [cut: {len(text):,} of {length:,} characters]"
