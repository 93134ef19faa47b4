"""Code, documents and templates, through set and lookup."""

import pytest

from askonce.reading import question as reading
from tests.support import ANSWER, fake_verifier

CODE = {
    "python": "def total(items, tax):\n    if tax > 0:\n        return sum(items) + tax\n    return sum(items)",
    "javascript": "function total(items, tax) {\n  return sum(items) + tax;\n}",
    "go": "func total(items []int, tax int) int {\n\treturn sum(items) + tax\n}",
    "sql": "SELECT sum(items) + tax\nFROM orders\nWHERE paid = 1;",
    "one line": "def total(items, tax): return sum(items) + tax",
}
LAYOUTS = ["{ask}\n\n{code}", "{ask}\n{code}", "{code}\n\n{ask}", "{ask}\n```\n{code}\n```", "```\n{code}\n```\n{ask}"]
WORDINGS = [
    [
        "Complete this function:",
        "Please finish the following function.",
        "Can you implement the function below?",
        "Fill in the body of this function:",
        "Your task is to complete the code below.",
        "I need an implementation of this function.",
        "Write the code for this function:",
        "Here is a function. Complete it.",
    ],
    ["Explain this code.", "What does this function do?", "Walk me through this code:", "How does this code work?"],
    ["Write tests for this function.", "Generate unit tests for the code below:", "Could you add test cases for this?"],
    ["Fix this code.", "Find and fix the bug in this function:"],
    ["Review this code.", "Give me feedback on this function:", "Can you do a code review of this?"],
]
PLACES = ["harbour", "market", "library", "station", "garden", "bridge", "school", "museum"]
WORKS = ["cleaned", "painted", "inspected", "measured", "repaired", "photographed", "surveyed", "swept"]
FILLER = [f"The crew {work} the {place} and wrote a careful note about it." for place in PLACES for work in WORKS]
FACT = "Baker said the large roof is safe and cost 40 pounds, as Maria had hoped."
DOCUMENT = " ".join([*FILLER[:40], FACT, *FILLER[40:], *FILLER[:10]])
TEMPLATE = "Context: {context}\nQuestion: {question}"
ASKED, REWORDED = "How do I reset my password?", "How can I reset my password?"


def served(cache, stored, asked, profile="default"):
    cache.clear()
    cache.set("m", stored, ANSWER)
    return cache.lookup("m", asked, profile=profile)


@pytest.mark.parametrize("layout", [*LAYOUTS, "{code}\n{ask}", "{ask} ```\n{code}\n```"])
@pytest.mark.parametrize("language", CODE)
def test_each_wording_finds_its_own_task_on_the_same_code(cache, layout, language):
    for first, *_ in WORDINGS:
        cache.set("m", layout.format(ask=first, code=CODE[language]), first)
    for first, *others in WORDINGS:
        for ask in others:
            found = cache.lookup("m", layout.format(ask=ask, code=CODE[language]), profile="code")
            assert found.response == first, (ask, found.reason)


@pytest.mark.xfail(strict=False, reason="the verifier takes these for other tasks")
@pytest.mark.parametrize(
    ("first", "ask"),
    [
        ("Complete this function:", "Complete the function so that it does what the docstring says."),
        ("Fix this code.", "Please debug the following code."),
    ],
)
def test_a_freer_wording_finds_its_task(cache, first, ask):
    assert served(cache, f"{first}\n\n{CODE['python']}", f"{ask}\n\n{CODE['python']}", "code")


@pytest.mark.parametrize("layout", [*LAYOUTS, "{ask} {code}", "{code} {ask}"])
def test_any_change_to_the_code_misses(cache, layout):
    for code in CODE.values():
        cache.set("m", layout.format(ask="Explain this code.", code=code), ANSWER)
        for old, new in [("+", "-"), ("tax", "fee"), ("sum", "Sum"), ("\n    return", "\n        return")]:
            if old in code:
                prompt = layout.format(ask="Explain this code.", code=code.replace(old, new))
                assert not cache.lookup("m", prompt, profile="code"), prompt


@pytest.mark.parametrize("verifier", [{}, {"verifier": "off"}])
def test_another_request_about_the_same_code_misses(open_cache, verifier):
    cache = open_cache(**verifier)
    for one, other in [
        ("Write the Python code for this:", "Write the Java code for this:"),
        ("Implement this as a function.", "Implement this as a class."),
        ("Refactor this code.", "Should I refactor this code?"),
        ("Add comments to this code.", "Add a docstring to this code."),
        ("What is the time complexity of this function?", "What is the space complexity of this function?"),
        ("Explain this code.", "Explain this code to a child."),
        ("Make this function shorter.", "Make this function safer."),
        ("Complete this function.", "Complete this function using recursion."),
    ]:
        assert not served(cache, f"{one}\n\n{CODE['python']}", f"{other}\n\n{CODE['python']}", "code"), other


def test_code_on_the_instructions_own_line(cache):
    cache.set("m", f"Explain this code: {CODE['one line']}", ANSWER)
    assert cache.lookup("m", f"What does this function do? {CODE['one line']}", profile="code")


def test_an_instruction_need_not_open_with_a_listed_verb(cache):
    code = CODE["python"]
    assert served(cache, f"Remove the comments\n\n{code}", f"Strip out the comments\n\n{code}")
    assert served(cache, f"Add comments\n\n{code}", f"Strip out the comments\n\n{code}").refused_by
    assert served(cache, f"Shorten this text:\n{DOCUMENT}", f"Make the following text shorter:\n{DOCUMENT}")
    assert not served(cache, f"Shorten this text:\n{DOCUMENT}", f"Lengthen this text:\n{DOCUMENT}")


def test_code_without_telltale_syntax_still_counts(cache):
    for one, other in [
        ("Explain this.\n```python\nprint(7 / 2)\n```", "Explain this.\n```ruby\nprint(7 / 2)\n```"),
        ("Explain this script:\necho Hello\nexit", "Explain this script:\necho hello\nexit"),
        ("# Add the totals.\nx = 1\ny = 2", "# add the totals\nx = 1\ny = 2"),
    ]:
        assert not served(cache, one, other, "code"), other


@pytest.mark.parametrize("profile", ["default", "paraphrase", "document"])
def test_shared_text_never_joins_two_questions(cache, profile):
    for one, other in [
        ("Who painted the bridge?", "Who painted the school?"),
        ("I would like the refund policy", "I would like the shipping policy"),
        ("Summarize this.", "What is the sum of this?"),
        ("Work out (2 + 3) * 4 for me", "Work out 2 + (3 * 4) for me"),
    ]:
        for frame in (DOCUMENT + "\n\n{}", "{}\n\n" + DOCUMENT, "You are a helpful assistant. Be brief.\nUser: {}"):
            assert not served(cache, frame.format(one), frame.format(other), profile), (other, frame[:9])


def test_a_difference_counts_wherever_it_is(cache):
    sentences = FILLER * 20
    cache.set("m", "Summarize this: " + " ".join(sentences), ANSWER)
    for at in range(0, len(sentences), 151):
        edited = [*sentences[:at], sentences[at].replace("careful", "short"), *sentences[at + 1 :]]
        assert not cache.lookup("m", "Summarize this: " + " ".join(edited))
    assert cache.lookup("m", "Summarize this: " + "  ".join(sentences))


def test_a_summary_serves_a_reworded_request(cache):
    cache.set("m", f"Summarize this document:\n\n{DOCUMENT}", ANSWER)
    for ask in ["Please summarise the following text.", "Give me a summary of this:", "Can you sum up this article?"]:
        assert cache.lookup("m", f"{ask}\n\n{DOCUMENT}"), ask
        assert cache.lookup("m", f"{DOCUMENT}\n\n{ask}"), ask
    assert not cache.lookup("m", f"Summarize this document in French:\n\n{DOCUMENT}")


@pytest.mark.parametrize(
    ("old", "new", "hit"),
    [
        ("had hoped", "had expected", True),
        ("large roof", "big roof", True),
        ("40", "45", False),
        ("Maria", "Helen", False),
        ("Baker", "Smith", False),
        ("is safe", "is not safe", False),
        ("is safe", "isn't safe", False),
        ("safe", "unsafe", False),
        ("careful", "detailed", False),
    ],
)
def test_the_document_profile_allows_small_harmless_edits(cache, old, new, hit):
    one, other = (f"Summarize this:\n{text}" for text in (DOCUMENT, DOCUMENT.replace(old, new)))
    found = served(cache, one, other, "document")
    assert found.hit == hit, found.reason
    assert not cache.lookup("m", other)


@pytest.mark.xfail(strict=False, reason="the verifier is sure that a careful note is no thorough one")
def test_a_near_synonym_is_a_harmless_edit(cache):
    assert served(
        cache, f"Summarize: {DOCUMENT}", f"Summarize: {DOCUMENT.replace('careful', 'thorough', 1)}", "document"
    )


def test_edits_are_limited_to_max_edit_to_summaries_and_to_english(open_cache):
    cache = fake_verifier(open_cache(profiles={"loose": {"extends": "document", "max_edit": 0.2}}))
    edited = f"Summarize: {DOCUMENT.replace('careful', 'thorough', 25)}"
    assert served(cache, f"Summarize: {DOCUMENT}", edited, "loose")
    assert "more than 2.0%" in cache.lookup("m", edited, profile="document").reason
    assert served(cache, DOCUMENT, DOCUMENT.replace("had hoped", "had expected"), "document")
    ask = "\nWhat is the roof like?"
    assert not served(cache, DOCUMENT + ask, DOCUMENT.replace("large", "flat") + ask, "loose")
    german = "Summarize: " + "Die Mannschaft hat den Hafen gereinigt und einen Bericht geschrieben. " * 20
    assert not served(cache, german + "Das Dach ist sicher.", german + "Das Dach ist nicht sicher.", "loose")


def test_a_template_finds_entries_from_before_it_was_configured(open_cache):
    open_cache().set("m", TEMPLATE.format(context=DOCUMENT, question=ASKED), ANSWER)
    cache = open_cache(profiles={"rag": {"template": TEMPLATE}})
    for context, question, hit in [
        (DOCUMENT, REWORDED, True),
        (DOCUMENT, "How do I reset my username?", False),
        (DOCUMENT.replace("large", "flat"), REWORDED, False),
    ]:
        assert cache.lookup("m", TEMPLATE.format(context=context, question=question), profile="rag").hit == hit
    assert served(cache, ASKED, REWORDED, "rag")


def test_a_templates_own_words_can_exclude_it(open_cache):
    for template in ["Give me a random {question}", "Proofread this.\n{question}"]:
        cache = open_cache(profiles={"batch": {"template": template}})
        assert not served(cache, template.format(question="fruit"), template.format(question="Fruit"), "batch")


def test_a_new_way_of_reading_derives_vectors_again(open_cache, monkeypatch):
    open_cache().set("m", ASKED, ANSWER)
    monkeypatch.setattr(reading, "VERSION", reading.VERSION + 1)
    assert open_cache().lookup("m", REWORDED).response == ANSWER


def test_explain_reject_and_query_agree_with_lookup(cache):
    id = cache.set("m", ASKED, ANSWER).id
    assert {"similarity", "operator key", "negation", "verifier"} <= {
        check.name for check in cache.explain(ASKED, REWORDED).checks
    }
    assert [cache.query(text)[0].reusable for text in (REWORDED, "Why do I reset my password?")] == [True, False]
    cache.reject(id, REWORDED)
    cache.set("m", ASKED, ANSWER)
    assert not cache.lookup("m", REWORDED)
    assert not cache.lookup("m", REWORDED.lower())
    assert not cache.query(REWORDED)[0].reusable
    assert cache.lookup("m", ASKED.lower())
