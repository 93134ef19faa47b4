"""With no settings, no answer is served for a question that looks alike and asks something else.

The pairs in traps.tsv were written and labelled by a model. They are a check, so nothing is trained or tuned on them.
"""

import csv

from tests.released.support import HERE

# It repeats nothing of any question, so it gives no reason to refuse.
ANSWER = "That is all explained in the guide, which covers it step by step."


def test_no_trap_is_served(cache):
    with (HERE / "traps.tsv").open(encoding="utf-8", newline="") as file:
        traps = list(csv.DictReader(file, delimiter="\t"))
    assert len(traps) == 40
    for number, trap in enumerate(traps):
        cache.set(f"trap {number}", trap["stored"], ANSWER)
    assert [trap for number, trap in enumerate(traps) if cache.lookup(f"trap {number}", trap["asked"]).hit] == []
