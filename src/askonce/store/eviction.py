"""What an entry is worth keeping: Greedy-Dual-Size-Frequency.

An entry's priority is `floor + uses * worth`, and the lowest goes first. The floor rises to each
victim's priority, so entries that were popular long ago do not stay for ever.
"""

from askonce.core.text import estimate_tokens

# Costs are in input tokens.
_CALL_COST = 100
_OUTPUT_TOKEN_COST = 4
_SECOND_COST = 200  # a model writes some 50 tokens a second
# Vectors and index rows: no entry is free to keep, however short.
_OVERHEAD_BYTES = 2048


def worth(prompt: str, response_tokens: int, seconds: float, size: int) -> float:
    """The cost of making the answer again, for each byte it takes to keep."""
    by_tokens = estimate_tokens(prompt) + _OUTPUT_TOKEN_COST * response_tokens
    return (_CALL_COST + max(by_tokens, seconds * _SECOND_COST)) / (size + _OVERHEAD_BYTES)
