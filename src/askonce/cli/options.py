"""Options that commands share."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from askonce.cache import Cache

Callback = Callable[..., None]
Settings = dict[str, Any]

# The library checks these paths, so that every front end words a mistake alike.
_FOLDER = click.Path(file_okay=False, readable=False)
SETTINGS = {
    "store": click.option("--store", type=click.Path(readable=False), help="The store. [default: one per project]"),
    "project": click.option(
        "--project", type=_FOLDER, help="The project. [default: the nearest folder with a config file or .git]"
    ),
    "config": click.option("--config", type=click.Path(readable=False), help="A config file, trusted in full."),
    "namespace": click.option("--namespace", metavar="NAME", help="The namespace to work in."),
}

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
profile_option = click.option("--profile", metavar="NAME", help="The profile, such as chat, code or exact.")
threshold_option = click.option(
    "--threshold", type=float, help="The least similarity to accept. [default: the profile's]"
)


def settings_options(command: Callback) -> Callback:
    """Add --store, --project, --config and --namespace. The command gets those given as `settings`."""

    @functools.wraps(command)
    def gather(**arguments: Any) -> None:
        settings = {name: value for name in SETTINGS if (value := arguments.pop(name)) is not None}
        command(settings=settings, **arguments)

    return stack(*SETTINGS.values())(gather)


def all_namespaces_option(command: Callback) -> Callback:
    """Add --all-namespaces, below `settings_options`. The command gets `namespace` to pass to the library."""

    @functools.wraps(command)
    def widen(settings: Settings, all_namespaces: bool, **arguments: Any) -> None:
        if all_namespaces and "namespace" in settings:
            raise click.UsageError("give --namespace or --all-namespaces, not both")
        command(settings=settings, namespace="*" if all_namespaces else None, **arguments)

    return click.option("--all-namespaces", is_flag=True, help="Work across every namespace.")(widen)


def stack(*decorators: Callable[[Callback], Callback]) -> Callable[[Callback], Callback]:
    """Several decorators as one, as if written one above the other."""
    return lambda command: functools.reduce(lambda inner, decorate: decorate(inner), reversed(decorators), command)


def open_cache(settings: Settings) -> "Cache":
    from askonce.cache import Cache

    return Cache(operator=True, **settings)


def _with_cache(command: Callback) -> Callback:
    @functools.wraps(command)
    def run(settings: Settings, **arguments: Any) -> None:
        with open_cache(settings) as cache:
            command(cache, **arguments)

    return run


# A command with one of these gets the open cache and `as_json`. With the second it also gets `namespace`.
cache_options = stack(settings_options, json_option, _with_cache)
wide_cache_options = stack(settings_options, all_namespaces_option, json_option, _with_cache)


@contextmanager
def scratch_cache(settings: Settings) -> Iterator["Cache"]:
    """The user's settings on an empty store that is gone afterwards. It waits for its models."""
    from tempfile import TemporaryDirectory

    with (
        TemporaryDirectory(prefix="askonce-") as folder,
        open_cache(settings | {"store": folder, "model_wait": None}) as cache,
    ):
        yield cache
