# A word or two would be read as a label, and be refused for that whatever the questions are.
ANSWER = "Here is a full reply, in plain prose."


class Clock:
    def __init__(self, now=1_800_000_000.0):
        self.now = now

    def __call__(self):
        return self.now

    def advance(self, seconds):
        self.now += seconds


class FakeVerifier:
    """Gives every pair one score, save for the `unlike`, which score 0 in either order."""

    def __init__(self, score, unlike):
        self._score, self._unlike = score, [set(pair) for pair in unlike]

    def score(self, one, other):
        return 0.0 if {one, other} in self._unlike else self._score

    def compare(self, one, other):
        """The same score, and no contradiction."""
        return self.score(one, other), 0.0


def fake_verifier(cache, score=0.99, unlike=()):
    """The cache, with a verifier that no retraining can change: for tests of which its opinion is not the subject."""
    cache.internal.engine.models.verifier.loaded = FakeVerifier(score, unlike)
    return cache
