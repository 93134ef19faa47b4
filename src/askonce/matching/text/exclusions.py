"""Requests that no similar request can answer."""

import re
from functools import lru_cache

_VOLATILE = (
    r"time|date|day|year|prices?|rates?|value|weather|temperature|news|scores?|status|version|events?|president"
    r"|balance|exchange|market|stock|traffic|conditions|situation|standings|population|forecast"
)
_PRESENT = re.compile(
    rf"""\b(?:todays?|tonights?|tomorrows?|yesterdays?|right\ now|just\ now|as\ of\ now|currently|latest|newest
    |at\ (?:the|this)\ moment|at\ present|most\ recent|up.to.date|breaking\ news|trending
    |this\ (?:morning|afternoon|evening|week|weekend|month|quarter|year|season)
    |(?:current|live|recent)\ (?:[\w-]+\ ){{0,2}}(?:{_VOLATILE})|the\ current\ (?!account|director|folder|branch|user|file|line|in\b|through\b)\w+
    |what\ (?:time|day|date|year|month)\ is\ it|what(?:'?s|\ is)\ the\ (?:time|date)(?=\W*$)|the\ (?:weather|news|forecast)\b(?!\ (?:api|app))
    |(?:stock|share)\ price|(?:is|are)\ [\w\ '-]{{1,60}}\ now(?=\W*$)|now\ (?:in|at)\b)\b""",
    re.IGNORECASE | re.VERBOSE,
)
_RANDOM = re.compile(
    r"""\b(?:random(?!\ (?:forests?|access|variables?|walks?|seed|module|effects?|number\ generators?))|randomly|randomi[sz]e
    |(?:roll|throw)\ (?:[\w-]+\ ){0,3}(?:dice|die|\d*d\d+)|(?:flip|toss)\ (?:\w+\ ){0,2}coins?|surprise\ me|shuffle\ (?:this|these|the)
    |(?:pick|choose|think\ of)\ (?:a|any)\ (?:number|card|colou?r|word|name)
    |(?:generate|give\ me|make\ up)\ (?:\w+\ ){0,3}(?:uuid|guid|password|passphrase|nonce)s?)\b""",
    re.IGNORECASE | re.VERBOSE,
)
# "How do I generate a random number in Go?" asks for a method, which does not change.
_HOW_TO = re.compile(r"\W*how (?:do|can|to|should|would|does)\b", re.IGNORECASE)

_UNITS_OF_TEXT = r"(?:words?|letters?|characters?|chars|vowels?|consonants?|syllables?|lines?|sentences?|spaces|commas|tokens|occurrences|times|\w'?s)"
_POINTER = r"(?:this|these|that|it|the\ (?:following|text|sentence|paragraph|message|input|user|above|below|list|code)|my\ \w+:|everything|all|each|any|whatever)"
_TEXT_AS_TEXT = rf"""proof.?read\w*|copy.?edit\w*|spell.?check\w*|re.?format\w*|transliterat\w+|punctuate|pretty.?print|minify
    |(?:fix|correct|check|improve|find)\w*\ (?:[\w'-]+,?\ ){{0,4}}(?:grammar|grammatical|spelling|typos?|punctuation|capitali[sz]ation)
    |(?:grammar|spelling)\ (?:check|correct|mistake|error)\w*|grammatical(?:ly)?|spel(?:t|led)\ (?:correctly|right)
    |(?:count|how\ many|number\ of)\ (?:(?:the|all|of|how|many|number|capital|unique)\ )*['"]?{_UNITS_OF_TEXT}\b(?!\ (?:can|do|should|a\ day|per))
    |(?:word|character|letter|line)\ count|(?:upper|lower|title|camel|snake).?case|verbatim|word\ for\ word|anagram|palindrome
    |(?:format|indent|reverse|capitali[sz]e|encode|decode|escape|repeat|echo|rewrite|rephrase|reword|paraphrase|correct|edit|convert|count|sort|hash)\ {_POINTER}"""
_VERBATIM = re.compile(
    rf"\b(?:{_TEXT_AS_TEXT}|translat\w+|how\ (?:do|would)\ (?:you|i)\ (?:say|spell))\b|^\W*(?:correct|format|count|reverse)\w*[^:\n]{{0,40}}:",
    re.IGNORECASE | re.VERBOSE | re.MULTILINE,
)


def changing_answer(question: str) -> str | None:
    if found := _PRESENT.search(question):
        return f"it is about the present moment ({found[0].strip()!r})"
    if (found := _RANDOM.search(question)) and not _HOW_TO.match(question):
        return f"it asks for randomness ({found[0]!r})"
    return None


def verbatim_task(instruction: str) -> str | None:
    """For such work, the very case, spacing and typos that other matches forgive are the point."""
    found = _VERBATIM.search(instruction)
    return f"its text must match byte for byte ({found[0].strip()!r})" if found else None


def verbatim_setting(params: str) -> str | None:
    """The same, where the instruction is in a call's params (canonical JSON), such as its system text."""
    return None if params == "{}" else (_verbatim_json if len(params) > 100_000 else _verbatim_json_remembered)(params)


def _verbatim_json(params: str) -> str | None:
    return verbatim_task(params.replace("\\n", "\n"))


_verbatim_json_remembered = lru_cache(maxsize=128)(_verbatim_json)
