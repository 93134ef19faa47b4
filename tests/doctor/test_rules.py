import pytest

from askonce.prefix.rules import built_in

MINIMUMS = {
    512: "opus-5 fable-5 mythos-5 fable-5-1 fable-5-2 mythos-5-1 mythos-5-2 opus-5-5 sonnet-5-5 haiku-5-5",
    1024: "opus-4-8 opus-4-1 opus-4 opus-4-0 sonnet-5 sonnet-4-6 sonnet-4-5 sonnet-4 sonnet-4-0",
    2048: "opus-4-7 mythos-preview 3-5-haiku",
    4096: "opus-4-6 opus-4-5 haiku-4-5",
    None: "opus-5-6 sonnet-5-6 opus-6 haiku-5 opus-4-50",
}


@pytest.mark.parametrize("form", ["claude-{}", "claude-{}-20260514", "us.anthropic.claude-{}-20260514-v1:0"])
@pytest.mark.parametrize("minimum", MINIMUMS)
def test_anthropic_minimums(minimum, form):
    names = MINIMUMS[minimum].split()
    assert {name: built_in().of("messages", form.format(name)).minimum for name in names} == dict.fromkeys(
        names, minimum
    )


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("gpt-5.6 gpt-5.6-2026-07-09 gpt-6.1 gpt-6.3", ("implicit", 1024)),
        ("gpt-5.5 gpt-5.4 gpt-5-2025-08-07 gpt-4.1 gpt-4o-2024-08-06", ("automatic", 1024)),
        ("smol gpt-oss-20b", ("unknown", None)),
    ],
)
def test_other_models(names, expected):
    for name in names.split():
        rules = built_in().of("chat", name)
        assert (rules.breakpoints, rules.minimum) == expected, name
