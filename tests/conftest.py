import os
import pkgutil
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import pytest

import askonce
from askonce import Cache
from askonce.config.settings import Settings
from askonce.core.errors import ModelUnavailableError
from askonce.engine.engine import _open_engines
from askonce.models.loading import Models
from askonce.reading import labels
from bench import postgres
from tests.store.helpers import run_postgres
from tests.support import Clock

# Models stay where they are when a test moves the user's cache folder.
os.environ.setdefault("HF_HOME", str(Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "huggingface")))

# Pytest parses this package's modules as they are imported, which early Python 3.11 cannot safely do on two threads.
for module in pkgutil.walk_packages(askonce.__path__, "askonce."):
    if not module.name.endswith("__main__"):
        with suppress(ImportError):  # it needs an extra
            import_module(module.name)


def pytest_sessionstart(session):
    """Fetch the models before any test, or the first to need them would spend its time limit on the download."""
    if hasattr(session.config, "workerinput") or session.config.option.collectonly:
        return
    models = Models(Settings(project=session.config.rootpath))
    for model in (models.embedder, models.verifier, models.reranker):
        with suppress(ModelUnavailableError):  # the tests that need the model will say so
            model.get(None)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """Every test runs in an empty project, away from the user's settings and default stores."""
    for variable in [name for name in os.environ if name.startswith("ASKONCE_")]:
        monkeypatch.delenv(variable)
    monkeypatch.setenv("ASKONCE_MATCH_TIMEOUT", "60")  # so that no outcome depends on the machine's load
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "user-cache"))
    folder = tmp_path / "project"
    (folder / ".git").mkdir(parents=True)
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def unlabelled(monkeypatch):
    """Takes texts in which the classifier is to see nothing: for tests of which its opinion is not the subject."""
    texts, classify, nothing = set(), labels._classify, labels.Labels(frozenset(), frozenset())
    monkeypatch.setattr(
        labels, "_classify", lambda kind, text, whole: nothing if text in texts else classify(kind, text, whole)
    )
    return lambda *given: texts.update(given)


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("both_stores") and "store" in metafunc.fixturenames:
        sqlite_only = metafunc.definition.get_closest_marker("sqlite_only")
        metafunc.parametrize("store", ["sqlite"] if sqlite_only else ["sqlite", "postgres"], indirect=True)


@pytest.fixture(scope="session")
def postgres_server():
    if not (server := os.environ.get("TEST_POSTGRES_URL")):
        problem = "no PostgreSQL: run .ci/install-postgres, then .venv/bin/python -m bench.postgres make test"
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(problem)
    return server


@pytest.fixture
def postgres_url(postgres_server):
    """An empty database."""
    with postgres.database(postgres_server) as url:
        yield url


@pytest.fixture(scope="session")
def reused_database(postgres_server):
    with postgres.database(postgres_server) as url:
        yield url


@pytest.fixture
def store(request, tmp_path):
    """A folder; and for tests marked `both_stores`, which are the stores' contract, a PostgreSQL URL too."""
    if getattr(request, "param", "") != "postgres":
        yield tmp_path / "store"
        return
    url = request.getfixturevalue("reused_database")
    yield url
    for engine in [each for each in _open_engines if each.settings.store == url]:
        engine.close()  # or its pending counts would land in the next test
    run_postgres(url, "DROP SCHEMA IF EXISTS askonce CASCADE")


@pytest.fixture
def open_cache(store, clock):
    """Opens caches on the test's store, and closes them afterwards."""
    opened = []

    def open_one(**settings):
        opened.append(Cache(store, clock=clock, **settings))
        return opened[-1]

    yield open_one
    for each in opened:
        each.close()


def _checked(open_cache, **settings):
    yield open_cache(**settings)
    report = open_cache(embedder=None).check()
    assert (report.problems, report.repairs) == ([], [])


@pytest.fixture
def cache(open_cache):
    """A cache with the real models. Its store must be consistent when the test ends."""
    yield from _checked(open_cache)


@pytest.fixture
def exact_cache(open_cache):
    """The same without models, for tests that never compare by meaning."""
    yield from _checked(open_cache, embedder=None)
