import pytest

from tests.store.helpers import assert_clean, hashed_words


@pytest.fixture
def words_cache(open_cache):
    """A cache with the hashed-words embedder. Its store must be consistent when the test ends."""
    yield open_cache(embedder=hashed_words)
    assert_clean(open_cache(embedder=hashed_words))
