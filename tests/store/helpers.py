"""A cheap embedder, and ways to reach a store from outside."""

import hashlib
import multiprocessing
import sqlite3
from contextlib import closing

import numpy as np

from askonce import Cache

PROCESSES = multiprocessing.get_context("spawn")


def hashed_words(texts, salt="", size=64):
    """Texts with the same words are the same; case and punctuation do not count."""
    vectors = np.zeros((len(texts), size), np.float32)
    for vector, text in zip(vectors, texts, strict=True):
        for word in text.lower().split():
            noise = hashlib.shake_128((salt + word.strip("?.!")).encode(errors="replace")).digest(size)
            vector += np.frombuffer(noise, np.int8) + 0.5
    return vectors


def open_words(store, **settings):
    return Cache(store, embedder=hashed_words, **settings)


def question(name):
    return f"alpha{name} beta{name} gamma{name}"


def by_meaning(cache, name, model="m", **options):
    """The answer to `question(name)` when it is spelled differently, so that only the index can find it."""
    found = cache.lookup(model, question(name) + "?", **options)
    assert found.kind != "exact"
    return found.response


def fill(cache, count):
    return [cache.set("m", question(number), f"answer {number}").id for number in range(count)]


def assert_clean(cache):
    report = cache.check()
    assert (report.problems, report.repairs) == ([], [])


def run_sql(store, script):
    with closing(sqlite3.connect(store / "askonce.db")) as connection:
        connection.executescript(script)


def run_postgres(url, script):
    """The rows of the last statement, if it has any."""
    import psycopg

    with psycopg.connect(url, autocommit=True, options="-c search_path=askonce,public") as connection:
        cursor = connection.execute(script)
        while cursor.nextset():
            pass
        return cursor.fetchall() if cursor.description else None


def start(target, *arguments, context=PROCESSES):
    process = context.Process(target=target, args=arguments, daemon=True)
    process.start()
    return process


def finish(*processes, patience=60):
    for process in processes:
        process.join(patience)
        process.kill()
    assert [process.exitcode for process in processes] == [0] * len(processes)
