"""The vendors of OpenAI's APIs, OpenAI and Azure: their credentials and errors."""

from askonce.providers.base import Json, Vendor
from askonce.providers.parsing import ERROR_TYPES


def _error_body(status: int, message: str) -> Json:
    kind = ERROR_TYPES.get(status, "server_error" if status >= 500 else "invalid_request_error")
    return {"error": {"message": message, "type": kind, "param": None, "code": None}}


OPENAI = Vendor(
    name="openai",
    default_url="https://api.openai.com/v1",
    key_headers=("authorization",),
    account_headers=("openai-organization", "openai-project"),
    version_headers=("openai-beta", "openai-version"),
    error_body=_error_body,
    package="openai",
    base_url_variable="OPENAI_BASE_URL",
)
# Azure serves the APIs below `/openai/deployments/NAME` with an `api-version` query, or below `/openai/v1`.
# The first chunk of its streams has no choices, only the verdict of the content filter on the prompt.
AZURE = OPENAI._replace(
    name="azure",
    default_url="https://RESOURCE.openai.azure.com",
    key_headers=("api-key", "authorization"),  # a key, or an Entra token
    package="",
    base_url_variable="AZURE_OPENAI_ENDPOINT",
    own_paths=r"^/openai/",
    also_serves=("openai",),
    deployment_is_model=True,
)
