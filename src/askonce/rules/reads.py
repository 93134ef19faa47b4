"""Which calls to routes that are never cached are still part of a recording."""

# These are sent as POST, and change nothing.
_READ_BY_POST = ("/count_tokens", "/count-tokens", ":countTokens", "/input_tokens", "/moderations", "/api/show")
_READ_BY_POST_ELSEWHERE = ("/rerank", "/tokenize")  # on compatible servers


def is_read(method: str, path: str) -> bool:
    """A write is never recorded: its reply may hold a new credential, and replaying it would change nothing."""
    return method == "GET" or (method == "POST" and path.endswith(_READ_BY_POST + _READ_BY_POST_ELSEWHERE))
