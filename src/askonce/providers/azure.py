"""Azure OpenAI: OpenAI's APIs, below `/openai/deployments/NAME` with an `api-version` query, or below `/openai/v1`.

The key comes in `api-key`, and an Entra token in `Authorization`. The first chunk of a stream has no choices, only the
verdict of the content filter on the prompt.
"""

from askonce.providers.openai.vendor import OPENAI

AZURE = OPENAI._replace(
    name="azure",
    default_url="https://RESOURCE.openai.azure.com",
    key_headers=("api-key", "authorization"),
    package="",
    base_url_variable="AZURE_OPENAI_ENDPOINT",
    own_paths=r"^/openai/",
    also_serves=("openai",),
    deployment_is_model=True,
)
