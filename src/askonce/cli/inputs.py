"""Taking text from arguments, files and standard input."""

import functools
import json
import math
from collections.abc import Callable
from typing import Any

import click

from askonce.cli.options import Callback, stack
from askonce.core.errors import InvalidInputError
from askonce.core.text import from_bytes
from askonce.core.validation import MAX_TEXT_BYTES

STDIN = "-"


def text_arguments(*names: str) -> Callable[[Callback], Callback]:
    """Take each name as --NAME, as --NAME-file, or else as the next positional argument.

    The command gets the texts under these names. `-` reads standard input. A model has no file.
    """
    long_texts = [name for name in names if name != "model"]

    def decorate(command: Callback) -> Callback:
        @functools.wraps(command)
        def gather(words: tuple[str, ...], **arguments: Any) -> None:
            files = {name: path for name in long_texts if (path := arguments.pop(f"{name}_file")) is not None}
            texts = _assign(words, {name: arguments.pop(name) for name in names}, files)
            files |= {name: STDIN for name in long_texts if texts.get(name) == STDIN}
            if list(files.values()).count(STDIN) > 1:
                raise click.UsageError("only one text can come from standard input; give the other as a file")
            command(**arguments, **texts | {name: read_text(name, path) for name, path in files.items()})

        return stack(
            click.argument("words", nargs=-1, metavar=" ".join(names).upper()),
            *(click.option(f"--{name}", help=f"{name.upper()}, as an option.") for name in names),
            *(
                click.option(
                    f"--{name}-file",
                    type=click.Path(readable=False, allow_dash=True),
                    help=f"Read {name.upper()} from a file, byte for byte.",
                )
                for name in long_texts
            ),
        )(gather)

    return decorate


def _assign(words: tuple[str, ...], named: dict[str, str | None], files: dict[str, str]) -> dict[str, str]:
    """The texts that are not in files: positional arguments fill in, in order, what no option gave."""
    texts = {name: value for name, value in named.items() if value is not None}
    for name in texts.keys() & files.keys():
        raise click.UsageError(f"give --{name} or --{name}-file, not both")
    wanted = [name for name in named if name not in texts and name not in files]
    if len(words) < len(wanted):
        raise click.UsageError(f"missing {' and '.join(wanted[len(words) :]).upper()}")
    if len(words) > len(wanted):
        raise click.UsageError(
            f"too many arguments: expected {' '.join(wanted).upper() or 'none beside the options'}, "
            f"got {len(words)}; put quotes around text with spaces"
        )
    return texts | dict(zip(wanted, words, strict=True))


def read_text(what: str, path: str) -> str:
    """The whole of a file, or of standard input for `-`, with no newline translated or stripped."""
    origin = "standard input" if path == STDIN else path
    try:
        with click.open_file(path, "rb") as file:
            data = file.read(MAX_TEXT_BYTES + 1)
    except OSError as error:
        raise InvalidInputError(f"the {what} cannot be read from {origin}: {error.strerror}") from None
    if len(data) > MAX_TEXT_BYTES:
        raise InvalidInputError(f"the {what} from {origin} is over the limit of 32 MiB")
    try:
        return from_bytes(data)
    except UnicodeDecodeError as error:
        raise InvalidInputError(f"the {what} from {origin} is not UTF-8 text (at byte {error.start})") from None


def _parse_params(_context: click.Context, _option: click.Parameter, text: str) -> dict[str, Any]:
    try:
        params = json.loads(text)
    except RecursionError:
        raise InvalidInputError("--params is nested too deep") from None
    except ValueError as error:
        raise InvalidInputError(f"--params is not valid JSON: {error}") from None
    if not isinstance(params, dict):
        raise InvalidInputError('--params must be a JSON object, such as {"temperature": 0}')
    return params


params_option = click.option(
    "--params", metavar="JSON", default="{}", callback=_parse_params, help="The call's parameters; part of the key."
)


def _parse_ttl(_context: click.Context, _option: click.Parameter, text: str | None) -> float | None:
    try:
        return None if text is None else math.inf if text.lower() == "never" else float(text)
    except ValueError:
        raise InvalidInputError(f"--ttl must be a number of seconds or 'never', not {text!r}") from None


ttl_option = functools.partial(click.option, "--ttl", metavar="SECONDS|never", callback=_parse_ttl)
