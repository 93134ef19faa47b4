"""Finding the earlier request that one should share its prefix with, at a cost that does not grow with the log."""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice

from askonce.core.text import estimate_tokens
from askonce.prefix.doctor import causes
from askonce.prefix.layout import Layout
from askonce.providers.base import Usage

_PIECE = re.compile(r".{1,200}?(?:[.!?;,]\s|\n|$)|.{200}", re.DOTALL)
_CANDIDATES, _OPENING_PIECES = 4, 3
_LONG_HEAD_TOKENS = 512


@dataclass(slots=True, eq=False)
class SeenRequest:
    """A logged request, laid out as blocks, with its timing and usage."""

    number: int
    layout: Layout
    time: float | None
    began: float | None  # when its reply began
    usage: Usage | None
    scope: str
    namespace: str = ""
    caller: str = ""
    pieces: Counter[int] = field(default_factory=Counter)  # its sentences, wherever they stand, with their tokens
    opening: str = ""  # how its system text begins, less what plainly varies. It tells one application from another.

    def __post_init__(self) -> None:
        blocks = [*(block for block in self.layout.blocks if block.section == "system"), *self.layout.uncached]
        system = "\n".join(block.text[:2000] for block in blocks)
        pieces = (found[0].strip() for found in _PIECE.finditer(system))
        self.opening = " ".join(
            islice((each for each in pieces if each and not causes.may_vary(each)), _OPENING_PIECES)
        )

    def counted(self, tokens: int) -> int:
        """An estimated part of the prompt in the provider's own count, where its reply gave one."""
        return round(tokens * self.usage.prompt / max(1, self.layout.tokens)) if self.usage else tokens

    def shared_tokens(self, other: "SeenRequest") -> int:
        return (self.pieces & other.pieces).total()

    def shared_blocks(self, other: "SeenRequest") -> int:
        """How many blocks the two begin with, whatever their model and settings."""
        pairs = list(zip(self.layout.blocks, other.layout.blocks, strict=False))
        return next((at for at, (a, b) in enumerate(pairs) if (a.role, a.text) != (b.role, b.text)), len(pairs))


class Pairing:
    """An index of earlier requests, to find the one that a new request should share a prefix with."""

    def __init__(self) -> None:
        self._last_with_piece: dict[tuple[str, int], SeenRequest] = {}
        self._last_with_prefix: dict[tuple[str, bytes], SeenRequest] = {}

    def best_match(self, request: SeenRequest) -> SeenRequest | None:
        """The earlier request with the most text in common; of equals, the one that begins most alike."""
        scope = f"{request.scope} {request.layout.api} {request.namespace}"
        for block in request.layout.blocks:
            for piece, tokens in _pieces(block.text):
                request.pieces[piece] += tokens
        votes = Counter[SeenRequest]()
        for piece, tokens in request.pieces.items():
            if holder := self._last_with_piece.get((scope, piece)):
                votes[holder] += tokens
            self._last_with_piece[scope, piece] = request
        same_start = None
        for block in request.layout.blocks:
            same_start = self._last_with_prefix.get((scope, block.prefix), same_start)
            self._last_with_prefix[scope, block.prefix] = request

        candidates = {each for each, _ in votes.most_common(_CANDIDATES)} | ({same_start} if same_start else set())
        shared = {each: request.shared_tokens(each) for each in candidates}
        if not shared:
            return None
        # A stray sentence more in common does not outweigh an identical start.
        close = [each for each in candidates if shared[each] >= 0.97 * max(shared.values())]
        best = max(close, key=lambda each: (request.shared_blocks(each), each is same_start, shared[each], each.number))
        related = best is same_start or shared[best] * 2 >= min(_comparable_tokens(best), _comparable_tokens(request))
        return best if related else same_start


def _comparable_tokens(request: SeenRequest) -> int:
    """The size that overlap is measured against: a long system prompt is shared however long the questions are."""
    head = request.layout.tokens_before(request.layout.head)
    return head if head >= _LONG_HEAD_TOKENS else request.pieces.total()


@lru_cache(maxsize=4096)  # a conversation sends its blocks again with every turn
def _pieces(text: str) -> list[tuple[int, int]]:
    return [(hash(piece.strip()), estimate_tokens(piece)) for piece in _PIECE.findall(text)]
