"""`askonce models`."""

import click

from askonce.cli import output
from askonce.cli.options import Settings, settings_options


@click.group()
def models() -> None:
    """Manage the local models."""


@models.command()
@click.option("--multilingual", is_flag=True, help="Those for other languages too, even if no profile uses them.")
@settings_options
def download(settings: Settings, multilingual: bool) -> None:
    """Fetch, convert and load the models that the settings use, so that nothing needs the network later.

    They go into the Hugging Face cache, which HF_HOME names. Copy that folder to an offline machine.
    """
    from huggingface_hub.constants import HF_HOME

    from askonce.config.load import load_settings
    from askonce.models.download import patient
    from askonce.models.loading import Models

    patient.set()
    local = Models(load_settings(settings))
    wanted = local.wanted(multilingual)
    if local.reranker.name:  # only searches need it, so a server is ready without it
        wanted["reranker"] = local.reranker
    for setting, model in wanted.items():
        model.get(None)
        output.say(f"{setting}: {model.name} is ready")
    output.say(f"The Hugging Face cache is {HF_HOME}" if wanted else "The embedder is off, so no model is needed.")
