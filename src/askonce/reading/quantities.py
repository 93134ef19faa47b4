"""Numbers written as words, and the many spellings of units."""

from collections.abc import Sequence

from askonce.reading.lexicon import synonyms

_ONES = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
    seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_SMALL = {word: value for value, word in enumerate(_ONES.split())}
_SMALL |= {word: 20 + 10 * step for step, word in enumerate(_TENS.split())}
_SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}

_ORDINALS = """fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth fourteenth fifteenth sixteenth
    seventeenth eighteenth nineteenth twentieth"""
# "Second" is left out: it is as often a unit.
ORDINALS = {"first": "1st", "third": "3rd", "thirtieth": "30th", "hundredth": "100th"}
ORDINALS |= {word: f"{value}th" for value, word in enumerate(_ORDINALS.split(), 4)}

# The first of each group names the unit. These count only right after a number.
_UNITS = synonyms(
    """millisecond ms, second s sec, minute min, hour h hr, day, week wk, month, year yr, decade, am, pm,
    millimeter mm, centimeter cm, meter, kilometer km, inch inches, foot feet ft, yard yd, mile,
    microgram mcg, milligram mg, gram g, kilogram kg kilo, ounce oz, pound lb gbp, ton tonne, stone,
    milliliter ml, liter l, gallon gal, pint, cup, teaspoon tsp, tablespoon tbsp,
    byte, bit, kilobyte kb, megabyte mb, gigabyte gb, terabyte tb, celsius c, fahrenheit f, kelvin, degree,
    percent, dollar usd buck, euro eur, yen jpy, rupee inr rs, cent, pence, watt w, kilowatt kw, volt v, mph, kph"""
)
UNITS = _UNITS | {f"{spelling}s": unit for spelling, unit in _UNITS.items() if len(spelling) > 1}


def read_number(texts: Sequence[str], start: int) -> tuple[int, int]:
    """The value of the number words from `start`, and where they end. "Two three" is two numbers."""
    total = current = 0
    at = start
    if len(texts[at]) <= 3 and texts[at].isdecimal() and texts[at + 1 : at + 2] and texts[at + 1] in _SCALES:
        current, at = int(texts[at]), at + 1  # "2 million"
        if not current:
            return 0, start
    while at < len(texts):
        word, following = texts[at], "".join(texts[at + 1 : at + 2])
        if word in _SMALL:
            after_tens = current % 100 >= 20 and current % 10 == 0 and 0 < _SMALL[word] < 10
            if at > start and texts[at - 1] in _SMALL and not after_tens:
                break
            current += _SMALL[word]
        elif word == "hundred":
            current = (current or 1) * 100
        elif word in _SCALES:
            total, current = total + (current or 1) * _SCALES[word], 0
        elif not (word == "and" and at > start and texts[at - 1] in _SCALES and following in _SMALL):
            break
        at += 1
    return total + current, at
