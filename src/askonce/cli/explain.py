"""`askonce explain`."""

from typing import Any

import click

from askonce.cli import output
from askonce.cli.inputs import params_option, text_arguments
from askonce.cli.options import (
    Settings,
    json_option,
    profile_option,
    scratch_cache,
    settings_options,
    threshold_option,
)


@click.command()
@text_arguments("a", "b")
@click.option("--answer", help="The model's answer to A. Without it, the checks that read the answer pass.")
@params_option
@profile_option
@threshold_option
@settings_options
@json_option
def explain(
    settings: Settings,
    a: str,
    b: str,
    answer: str | None,
    params: dict[str, Any],
    profile: str | None,
    threshold: float | None,
    as_json: bool,
) -> None:
    """Show whether the answer to A would be served for B, and why.

    No store is read or written. A miss exits 1.
    """
    from askonce.core.shapes import explanation_json

    with scratch_cache(settings) as cache:
        explanation = cache.explain(a, b, answer=answer, params=params, profile=profile, threshold=threshold)
    if as_json:
        output.print_json(explanation_json(explanation))
    else:
        output.print_fields([("Profile", explanation.profile), ("Similarity", f"{explanation.similarity:.3f}")])
        if explanation.checks:
            output.say()
            output.print_fields(
                [
                    (name, f"{'pass' if passed else 'FAIL'}  {detail}".rstrip())
                    for name, passed, detail in explanation.checks
                ]
            )
        output.say()
        output.print_fields([("Decision", f"{'hit' if explanation.hit else 'miss'} ({explanation.reason})")])
    if not explanation.hit:
        output.miss()
