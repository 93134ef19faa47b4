"""Who is calling, where a cloud's SDK proves it anew in each request: with a signature, or a short-lived token.

Only for the operator's own program. An AWS key id is no secret, so a server could not take a caller's word for it.
"""

import re
from collections.abc import Mapping

from askonce.core.objects import cells_of, token_of

# In a request's extensions: the SDK client that made it, for a client that signs or refreshes.
MAKER = "askonce.client"
SIGNATURE_HEADERS = ("authorization", "x-amz-date", "x-amz-security-token", "x-amz-content-sha256")

_AWS_KEY_ID = re.compile(r"AWS4-\S+ Credential=([^/]+)/")
# Of google-auth's credentials: for a service account, a user, and a federated identity.
_GOOGLE_ACCOUNT = ("service_account_email", "refresh_token", "_audience")
_GOOGLE_DETAILS = ("_subject", "_credential_source")


def is_signed(headers: Mapping[str, str]) -> bool:
    """Then a request that is changed in any way has to be signed again."""
    return bool(_AWS_KEY_ID.match(headers.get("authorization", "")))


def with_lasting_identity(headers: Mapping[str, str], client: object) -> Mapping[str, str]:
    """The headers as the cache is to see them. They are never sent."""
    authorization = headers.get("authorization", "")
    if signed := _AWS_KEY_ID.match(authorization):
        kept = {name: value for name, value in headers.items() if name not in SIGNATURE_HEADERS}
        return kept | {"authorization": f"AWS {signed[1]}"}
    for credentials in _google_credentials(client):
        if credentials and authorization == f"Bearer {getattr(credentials, 'token', None)}":
            account = [getattr(credentials, each, None) for each in _GOOGLE_ACCOUNT]
            details = [getattr(credentials, each, None) for each in _GOOGLE_DETAILS]
            if any(each and each != "default" for each in account[:2]):
                return {**headers, "authorization": f"Google {account} {details}"}
            # All the users of a pool have one audience, and may get their tokens from the same path or command.
            if account[2]:
                return {**headers, "authorization": f"Google {token_of(credentials)}"}
    return headers


def _google_credentials(client: object) -> list[object]:
    """Each SDK keeps them in another place. OpenAI's provider has them only in the closure that adds the header."""
    names = ("credentials", "_credentials", "google_credentials", "_google_credentials")
    prepare = getattr(getattr(client, "_provider_runtime", None), "prepare_request", None)
    in_provider = _enclosed(_enclosed(prepare, "adc_headers"), "credentials")
    return [in_provider, *(getattr(client, name, None) for name in names)]


def _enclosed(function: object, name: str) -> object:
    cell = cells_of(function).get(name)
    return cell and cell.cell_contents
