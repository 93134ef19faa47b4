"""Sign bits of vectors, and the scan that shortlists by them.

A table is a two-dimensional array of 64-bit words with one column a vector, so that each field is
contiguous and a scan reads only the fields it needs.
"""

import hashlib
import math
from functools import cache, lru_cache, reduce

import numpy as np
from numpy.typing import NDArray

from askonce.core.text import to_bytes

Table = NDArray[np.uint64]

ID, NAMESPACE, PRINCIPAL, GROUP, BITS = range(5)
WORDS = 6
FIELDS = BITS + WORDS
EMPTY: Table = np.empty((FIELDS, 0), np.uint64)

_FEW, _NEVER = 16, 2**16 - 1
_BLOCK = 16_384  # columns at a time, to stay within the processor's cache
_SAMPLE_STEP = 997
_HIGH_FLOOR = 0.87


@lru_cache(maxsize=4096)
def label(text: str) -> int:
    """A filter value. Rescoring checks the real one, so a collision costs only time."""
    return int.from_bytes(hashlib.blake2b(to_bytes(text), digest_size=8).digest())


def sign_bits(vectors: NDArray[np.float32]) -> Table:
    rotation = _rotation(vectors.shape[1])
    # A matrix product would wake the threads of BLAS, which cost more than they save on so little.
    rotated = np.einsum("nd,db->nb", vectors, rotation) if len(vectors) < _FEW else vectors @ rotation
    return np.packbits(rotated > 0, axis=1).view(np.uint64).T


def candidates(table: Table, bits: Table, filters: dict[int, int], floor: float) -> tuple[Table, NDArray[np.uint16]]:
    """The ids that pass the filters and may reach the floor, with their Hamming distances."""
    # Whichever rules out more goes first: a narrow scope, or under a high floor the first words alone.
    sample = _passing(table[:, ::_SAMPLE_STEP], filters)
    if np.count_nonzero(sample) * 8 < len(sample):
        table = table[:, np.flatnonzero(_passing(table, filters))]
    elif table.shape[1] > _SAMPLE_STEP and floor >= _HIGH_FLOOR:
        table = table[:, _near_by_two_words(table, bits, floor)]
    distances = np.empty(table.shape[1], np.uint16)
    for start in range(0, table.shape[1], _BLOCK):
        block = slice(start, start + _BLOCK)
        counts = count_bits(table[BITS:, block] ^ bits)
        np.add.reduce(counts[:3] + counts[3:], dtype=np.uint16, out=distances[block])
    distances[~_passing(table, filters)] = _NEVER
    return table[ID], distances


def _passing(table: Table, filters: dict[int, int]) -> NDArray[np.bool_]:
    passes = [table[field] == np.uint64(value) for field, value in filters.items()]
    return reduce(np.logical_and, passes) if passes else np.ones(table.shape[1], np.bool_)


def _near_by_two_words(table: Table, bits: Table, floor: float) -> NDArray[np.intp]:
    """Counting bits is the slow step, so it counts once: the places at which either word differs."""
    most, near = _most(64, 1 - (1 - _differing(floor)) ** 2, 5) + 2, np.empty(table.shape[1], np.bool_)
    for start in range(0, table.shape[1], 2 * _BLOCK):
        block = slice(start, start + 2 * _BLOCK)
        either = table[BITS, block] ^ bits[0]
        either |= table[BITS + 1, block] ^ bits[1]
        np.less_equal(count_bits(either), most, out=near[block])
    return np.flatnonzero(near)


def cutoff(floor: float, sigmas: float = 5) -> int:
    """The distance that a pair as similar as the floor all but never exceeds."""
    return min(64 * WORDS, _most(64 * WORDS, _differing(floor), sigmas) + 4)


def _differing(cosine: float) -> float:
    return math.acos(max(-1.0, min(1.0, cosine))) / math.pi


def _most(trials: int, chance: float, sigmas: float) -> int:
    return int(trials * chance + sigmas * math.sqrt(trials * chance * (1 - chance)))


def count_bits(words: Table) -> NDArray[np.uint8]:
    if hasattr(np, "bitwise_count"):
        counts: NDArray[np.uint8] = np.bitwise_count(words)
        return counts
    # NumPy 1 has no such function: add up pairs of bits, then nibbles, then bytes.
    ones, twos, fours, each_byte = (np.uint64(0x0101010101010101 * byte) for byte in (0x55, 0x33, 0x0F, 1))
    words = words - ((words >> np.uint64(1)) & ones)
    words = (words & twos) + ((words >> np.uint64(2)) & twos)
    return np.asarray((((words + (words >> np.uint64(4))) & fours) * each_byte) >> np.uint64(56), np.uint8)


@cache
def _rotation(dimensions: int) -> NDArray[np.float32]:
    """A fixed random rotation, after which any embedder's bits differ in proportion to the angle."""
    shape = (max(dimensions, 64 * WORDS), min(dimensions, 64 * WORDS))
    # From a hash, since NumPy does not promise its random streams across versions.
    noise = np.frombuffer(hashlib.shake_128(b"askonce").digest(shape[0] * shape[1]), np.int8)
    basis = np.ascontiguousarray(noise.reshape(shape).T + 0.5)
    # Gram-Schmidt by hand: on a busy machine the threads of LAPACK's QR wait seconds for each other.
    for done, row in enumerate(basis):
        row -= np.einsum("k,kd->d", np.einsum("kd,d->k", basis[:done], row), basis[:done])
        row /= math.sqrt(row @ row)
    return np.ascontiguousarray(basis.T if dimensions >= 64 * WORDS else basis, np.float32)
