"""`askonce explain`."""

from typing import Any

import click

from askonce.cli import output
from askonce.cli.inputs import params_option, text_arguments
from askonce.cli.options import Settings, json_option, profile_option, scratch_cache, settings_options, threshold_option


@click.command()
@text_arguments("a", "b")
@click.option("--answer", help="The model's answer to A. Without it, the checks that read the answer pass.")
@params_option
@profile_option
@threshold_option
@settings_options
@json_option
def explain(settings: Settings, as_json: bool, **pair: Any) -> None:
    """Show whether the answer to A would be served for B, and why.

    No store is read or written. A miss exits 1.
    """
    with scratch_cache(settings) as cache:
        explanation = cache.explain(**pair)
    if as_json:
        output.print_json(explanation)
    else:
        output.print_fields([("Profile", explanation.profile), ("Similarity", f"{explanation.similarity:.3f}")])
        if checks := explanation.checks:
            output.say()
            output.print_fields((name, f"{'pass' if ok else 'FAIL'}  {detail}".rstrip()) for name, ok, detail in checks)
        output.say()
        output.print_fields([("Decision", f"{'hit' if explanation.hit else 'miss'} ({explanation.reason})")])
    if not explanation.hit:
        output.miss()
