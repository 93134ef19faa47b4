"""What the commands that read a user's log or sheet share."""

from typing import TYPE_CHECKING

import click

from askonce.cli import output

if TYPE_CHECKING:
    from askonce.files.records import Unread

_ROWS_SHOWN = 10

dates_option = click.option(
    "--dates",
    "day_first",
    type=click.Choice(["day-first", "month-first"]),
    callback=lambda _context, _option, order: order and order == "day-first",
    help="How to read a date such as 01/02/2026.",
)


def note_unread(unread: "Unread", advice: str = "") -> None:
    """`advice` says how to have one of the columns read."""
    if unread.columns:
        names = ", ".join(name[:40] if name.strip() else "(one without a heading)" for name in unread.columns)
        output.note(f"Columns not read: {names}. {advice}".rstrip())
    if unread.sheets:
        output.note(f"Sheets not read, being hidden or without the header: {', '.join(unread.sheets)}.")
    if unread.rows:
        places = "; ".join([*unread.rows][:_ROWS_SHOWN]) + "; ..." * (len(unread.rows) > _ROWS_SHOWN)
        output.note(f"Left out {output.counted(len(unread.rows), 'row', 'rows')} without an answer: {places}.")
    for file, code_page in unread.code_pages.items():
        output.note(f"{file} was read as {code_page}. If it is in another encoding, save it as UTF-8.")
    for kind, count in unread.records.items():
        output.note(f"Left out {output.counted(count, 'record', 'records')}: {kind}.")


def unread_json(unread: "Unread") -> dict[str, object]:
    return {"unreadColumns": list(unread.columns), "unreadRows": list(unread.rows), "leftOut": unread.records}
