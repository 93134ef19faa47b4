"""What a memoized function closes over is in its key."""

import functools
import itertools
from dataclasses import dataclass

import openai
import pytest

from askonce import AsyncCache, InvalidInputError

_NUMBERS = itertools.count()


def new_answer():
    return f"Answer {next(_NUMBERS)}."


@dataclass
class Person:
    name: str


class Bot:
    def __init__(self, name):
        self.name = name

    def ask(self, prompt):
        return new_answer()


def greeter(name):
    return lambda: name


def holding(cache, held, **options):
    @cache.memoize("m", **options)
    def ask(prompt):
        return held and new_answer()

    return ask


VALUES = {
    "text": lambda name: name,
    "nested data": lambda name: {"people": [(1, {name})]},
    "a dataclass": Person,
    "another closure": greeter,
    "a lambda": {"Ann": lambda: "Ann", "Ben": lambda: "Ben"}.get,
    "a partial": lambda name: functools.partial(greeter, name),
}


@pytest.mark.parametrize("kind", VALUES)
def test_closures_share_answers_only_over_equal_values(exact_cache, kind):
    ann, ben, ann_again = (holding(exact_cache, VALUES[kind](name))("q") for name in ("Ann", "Ben", "Ann"))
    assert ann == ann_again != ben


def test_an_object_that_is_not_data_stands_for_itself_and_is_named_once(exact_cache, caplog):
    bot = Bot("Ann")
    ask = holding(exact_cache, bot)
    first = ask("q")
    assert (ask("q"), caplog.text.count("holds a Bot in 'held'")) == (first, 1)
    assert holding(exact_cache, bot)("q") == first != holding(exact_cache, Bot("Ann"))("q")
    bot.name = "Ben"
    assert ask("q") != first
    assert len({holding(exact_cache, object())("q") for _ in range(3)}) == 3  # though one may take another's address


def test_a_variable_can_be_ignored(exact_cache):
    assert len({holding(exact_cache, Bot(name), ignore=["held"])("q") for name in ("Ann", "Ben")}) == 1
    with pytest.raises(InvalidInputError, match="'hold', which is no argument or variable"):
        holding(exact_cache, 1, ignore=["hold"])


def test_methods_of_two_objects_and_decorators_with_two_options_share_nothing(exact_cache):
    def signed(name):
        @functools.wraps(Bot.ask)
        def wrapper(self, prompt):
            return f"{Bot.ask(self, prompt)} {name}"

        return exact_cache.memoize("m", ignore=["self"])(wrapper)(None, "q")

    ann, ben = (exact_cache.memoize("m")(Bot(name).ask) for name in ("Ann", "Ben"))
    assert ann("q") == ann("q") != ben("q")
    assert signed("Ann") == signed("Ann") != signed("Ben")


async def test_a_change_from_outside_counts_and_the_functions_own_counters_do_not(store):
    name, options, count, calls, seen = "Ann", {"tone": "dry"}, 0, [], {}
    async with AsyncCache(store, embedder=None) as cache:

        @cache.memoize("m")
        async def ask(prompt):
            nonlocal count
            count += 1
            calls.append(prompt)
            seen[prompt] = seen.get(prompt, 0) + 1
            return f"{name}, {options.get('tone')}" if prompt else await ask("q")

        assert [await ask("q"), await ask("q"), count] == ["Ann, dry", "Ann, dry", 1]
        name = "Ben"
        assert await ask("q") == "Ben, dry"
        options["tone"] = "warm"
        assert await ask("q") == "Ben, warm"


def test_what_a_function_changes_and_also_reads_counts(exact_cache):
    def chat():
        history, state, last = [], {"calls": 0}, ""

        def logging(prompt):
            history.append(prompt)
            return " ".join(each for each in history)

        def counting(prompt):
            state["calls"] += 1
            state["said"] = state.get("said", "") + prompt
            return state["said"]

        def swapping(prompt):
            nonlocal last
            last, before = prompt, last
            return before + prompt

        return map(exact_cache.memoize("m"), (logging, counting, swapping))

    for marta, tom in zip(chat(), chat(), strict=True):
        marta("I am Marta."), marta("Sum up."), tom("I am Tom.")
        assert "Tom" in tom("Sum up.")


class Style:
    __slots__ = ("words",)


class Writer:
    def __init__(self):
        self.formal, self.options, self.style, self.calls, self.itself = True, {}, Style(), 0, self

    def write(self):
        self.calls += 1
        return new_answer()


def test_all_the_data_of_an_object_counts_but_for_its_counter(exact_cache):
    writer, client = Writer(), openai.OpenAI(api_key="k", base_url="http://127.0.0.1:1")

    @exact_cache.memoize("m")
    def ask(prompt):
        return client.chat and writer.write()

    answers = [ask("q"), ask("q")]
    writer.formal = False
    answers.append(ask("q"))
    writer.options["lang"] = "fr"
    answers.append(ask("q"))
    writer.style.words = 500
    assert len({*answers, ask("q"), ask("q")}) == writer.calls == 4


def test_a_large_variable_is_named_once(exact_cache, caplog):
    ask = holding(exact_cache, ["a" * 2_000_000])
    assert (ask("q"), caplog.text.count("takes long to read")) == (ask("q"), 1)


def test_a_variable_is_stored_only_as_a_digest(exact_cache):
    holding(exact_cache, "sk-never-on-disk")("q")
    assert "sk-never" not in exact_cache.entries()[0].entry.params_json
