"""Write the store that test_version_1.py reads: `python -m tests.store.write_fixture`.

Once version 1 is released its fixture stays as it is: it stands for the stores that users have.
"""

import shutil
import tempfile
from pathlib import Path

from tests.store.helpers import open_words, question
from tests.support import Clock

FIXTURE = Path(__file__).with_name("version_1")
SOURCE_NAME, SOURCE_TEXT = "auth.py", b"def login(): ...\n"
ODD_TEXT = "naïve 日本語 \0 \ud800 ERR_TLS_CERT_ALTNAME"
PARAMS = {"temperature": 0.5, "stop": ["\n"]}


def write(project, store):
    (project / SOURCE_NAME).write_bytes(SOURCE_TEXT)
    with open_words(store, clock=Clock(), project=project) as cache:
        top = cache.set("m", question("top"), "top", sources=[SOURCE_NAME], tags=["t"], tokens=7).id
        middle = cache.set("m", question("middle"), "middle", derived_from=[top]).id
        cache.set("m", question("bottom"), "bottom", derived_from=[middle], ttl=None)
        cache.invalidate(middle)
        cache.set("other", question("top"), ODD_TEXT, PARAMS, ttl=10, stale_while_revalidate=5)
        cache.set("m", question("top"), "elsewhere", namespace="other")
        cache.get("m", question("top"))
        cache.get("m", "absent")
        cache.check()  # brings the index files up to date


if __name__ == "__main__":
    shutil.rmtree(FIXTURE, ignore_errors=True)
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder), FIXTURE)
