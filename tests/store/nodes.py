"""What other processes run. It is apart from the tests so that they need not import the SDKs."""

from askonce import Cache
from tests.store.helpers import open_words


def invalidate(store, id):
    with open_words(store) as cache:
        cache.invalidate(id, cascade=True)


def lead(store, pipe):
    def compute():
        pipe.send("computing")
        return pipe.recv()

    with Cache(store, embedder=None) as cache:
        cache.get_or_compute("m", "q", compute, ttl=None)
