"""Guards on which way a question points: negation, opposites, comparatives and limits."""

from collections.abc import Iterator
from itertools import pairwise

from askonce.matching.guards.axes import Axes
from askonce.matching.guards.pair import Pair, Side, contrast
from askonce.matching.text.lexicon import NEGATORS, words
from askonce.matching.text.stems import stem

NEGATING = NEGATORS | words("unable impossible hardly barely")
_REVERSING = {stem(word) for word in words("avoid stop prevent quit skip omit exclude refuse forbid prohibit ban undo")}

OPPOSITES = Axes(
    """
    on enable activate / off disable deactivate; in inside indoor internal inner / out outside outdoor external outer;
    up / down; before earlier prior / after later / during; with / without; above over / below under;
    for / against; and / or; left / right; north / south / east / west; front / back rear; top / bottom;
    start begin / stop end finish; open / close shut; add insert / remove delete subtract; create / delete destroy;
    keep retain / discard drop; show reveal display visible / hide conceal; push / pull; read / write; login / logout;
    send / receive; buy buyer purchase / sell seller; lend lender / borrow borrower; give / take; earn / spend;
    win winner / lose loser; gain profit / lose loss; pass succeed success / fail failure; save / spend; teach / learn;
    accept approve allow grant permit / reject decline deny refuse revoke block forbid; join enter / leave exit;
    increase raise rise grow boost extend expand / decrease reduce lower fall shrink cut shorten; hire / fire;
    arrive arrival / depart departure; ascend / descend; multiply / divide; sum / product; credit / debit;
    love like / hate dislike; agree support / oppose; remember / forget; attack / defend; cause / cure treat / prevent;
    good / bad; true / false; right correct / wrong; positive / negative; safe / dangerous harmful risky toxic;
    pro advantage benefit upside strength / con disadvantage drawback downside weakness risk;
    easy simple / hard difficult; many much / few little; tighten / loosen; bull / bear; plaintiff / defendant;
    plus add / minus / times multiply; squared / cubed; floor / ceiling; derivative / integral; lessor / lessee;
    sin sine / cos cosine / tan tangent; numerator / denominator; asset / liability; debtor / creditor;
    similar similarity same alike / different difference; public / private; free / paid; required mandatory / optional;
    hot warm heat / cold cool; wet / dry; light bright / dark; light / heavy; full / empty partial part; odd / even;
    new / old used; young / old; early / late; fast quick / slow; big large / small little; long tall / short;
    high / low; cheap / expensive; rich / poor; strong / weak; loud / quiet; thick / thin; wide / narrow;
    near / far; alive / dead;
    man male boy husband father son brother / woman female girl wife mother daughter sister; adult / child kid / baby;
    landlord / tenant; employer / employee; teacher / student; parent / child; client / server; sender / recipient;
    domestic local national / international foreign abroad global; personal / business; permanent / temporary;
    physical / virtual digital; manual / automatic; horizontal / vertical; row / column; width / height; gross / net;
    acute / chronic; formal / casual; synonym / antonym; singular / plural; past / future; prefix / suffix; key / value;
    red / green / blue / yellow / black / white / orange / purple / pink / brown / gray grey
    """
)
_DIRECTIONS = {"in": "in", "into": "in", "on": "in", "out": "out", "off": "out", "up": "up"}
_NEGATIVE_PREFIXES = words("un in im il ir dis non de anti a ab mis counter")
# Two words of one root with different prefixes from a group are opposed: import and export, encode and decode.
_PREFIX_GROUPS = [
    words(group)
    for group in (
        "in im ex out de en dis un re con",
        "up down",
        "over under",
        "hyper hypo",
        "pre post",
        "micro macro",
        "inter intra",
        "sub super",
        "on off",
        "max min",
        "homo hetero",
        "uni bi mono multi",
    )
]

COMPARATIVES = Axes(
    """
    more greater higher larger bigger / less fewer lower smaller; better / worse; faster quicker / slower;
    longer / shorter; older / younger newer; cheaper / dearer pricier; easier / harder; earlier sooner / later;
    most maximum max highest largest biggest greatest / least minimum min lowest smallest fewest /
    average mean / median;
    best / worst; fastest quickest / slowest; longest tallest / shortest; oldest / youngest newest; cheapest / priciest;
    easiest simplest / hardest toughest; nearest closest / farthest furthest; earliest / last final;
    hottest / coldest; heavier / lighter; stronger / weaker; heaviest / lightest; strongest / weakest
    """,
    inflected=False,
)
LIMITS = Axes(
    """
    only solely / all every each entire whole / both / either / except excluding besides / unless / until till / since;
    before / after / within; above over / below under; always / sometimes / often usually / rarely seldom;
    next / last previous; again / too; other another else
    """,
    inflected=False,
)
_EVERY, _SOME = words("all every each"), words("any some")
# Among other changes these are wording; as the only change they are the point of the question.
_SEQUENCE = Axes("with / before / after", inflected=False)


def negation(pair: Pair) -> str | None:
    """The same number of negations, on the same words."""
    one, other = list(_negated(pair.one)), list(_negated(pair.other))
    shared = pair.one.stems & pair.other.stems
    targets = [{target for _, target in side if target in shared} for side in (one, other)]
    if len(one) != len(other) or (all(targets) and targets[0] != targets[1]):
        return contrast(*([f"{word} {target}".strip() for word, target in side] for side in (one, other)))
    return pair.differ(lambda side: {"a reversing verb" for each in side.stems & _REVERSING})


def opposites(pair: Pair) -> str | None:
    for side, rest in pair.both_ways:
        for token in side.tokens:
            if token.kind == "word" and token.stem not in rest.stems:
                for other in rest.tokens:
                    if other.kind == "word" and _opposed_by_affix(token.text, other.text):
                        return contrast([token.text], [other.text])
    return OPPOSITES.opposed(pair) or _signing(pair) or _free_of(pair)


def punctuation(pair: Pair) -> str | None:
    """A comma cuts a negation off from what follows: "no, refund it" is not "no refund"."""
    one, other = (
        {(a.text, b.text): b.after_break for a, b in pairwise(side.tokens) if a.text in ("no", "not") and b.is_content}
        for side in (pair.one, pair.other)
    )
    for both in sorted(one.keys() & other.keys()):
        if one[both] != other[both]:
            return contrast(*([(", " if side[both] else " ").join(both)] for side in (one, other)))
    return None


def comparatives(pair: Pair) -> str | None:
    found = COMPARATIVES.opposed(pair) or LIMITS.opposed(pair) or _compared_otherwise(pair)
    return found or _quantified_otherwise(pair) or (_SEQUENCE.opposed(pair) if pair.same_content else None)


def limits(pair: Pair) -> str | None:
    """Only one of the two says "only", "before", "best" or the like."""
    return LIMITS.unequal(pair) or COMPARATIVES.unequal(pair)


def _signing(pair: Pair) -> str | None:
    """Signing in, out and up are three things."""
    one, other = (
        {_DIRECTIONS[b.text] for a, b in pairwise(side.tokens) if a.stem in ("sign", "log") and b.text in _DIRECTIONS}
        for side in (pair.one, pair.other)
    )
    return contrast(one, other) if one and other and one.isdisjoint(other) else None


def _free_of(pair: Pair) -> str | None:
    for side, rest in pair.both_ways:
        for (lacking, free), (_, thing) in pairwise(pairwise(side.tokens)) if "free" not in rest.words else ():
            if free.text == "free" and lacking.is_content and thing.is_content and lacking.stem in rest.stems:
                return contrast([f"{lacking.text}-free"], [lacking.text])
    return None


def _compared_otherwise(pair: Pair) -> str | None:
    """Healthier than is not stronger than, though bigger than is larger than."""
    one, other = (
        {a for a, b in pairwise(side.words) if b == "than" and a.endswith("er") and a not in ("other", "rather")}
        for side in (pair.one, pair.other)
    )
    alike = any(COMPARATIVES.alike(a, b) for a in one for b in other)
    return contrast(one, other) if one and other and one.isdisjoint(other) and not alike else None


def _quantified_otherwise(pair: Pair) -> str | None:
    """Every plan is not any plan, nor some plans."""
    one, other = (
        {b.stem: a.text for a, b in pairwise(side.tokens) if a.text in _EVERY | _SOME and b.is_content}
        for side in (pair.one, pair.other)
    )
    for noun in sorted(one.keys() & other.keys()):
        if (one[noun] in _EVERY) != (other[noun] in _EVERY):
            return contrast([f"{one[noun]} {noun}"], [f"{other[noun]} {noun}"])
    return None


def _negated(side: Side) -> Iterator[tuple[str, str]]:
    for at, token in enumerate(side.tokens):
        if token.text in NEGATING and side.words[max(0, at - 1) :] != ["or", "not"]:
            yield token.text, next((later.stem for later in side.tokens[at + 1 :] if later.is_content), "")


def _opposed_by_affix(word: str, other: str) -> bool:
    if word.endswith("less") and other.removesuffix("ful") == word[:-4]:
        return True
    word, other = stem(word).removesuffix("e"), stem(other).removesuffix("e")
    if word[-3:] != other[-3:] or word == other or len(other) < 3:
        return False
    if word.removesuffix(other) in _NEGATIVE_PREFIXES:
        return True
    return any(
        word.startswith(prefix) and len(word) - len(prefix) >= 3 and other.removesuffix(word[len(prefix) :]) in group
        for group in _PREFIX_GROUPS
        for prefix in group
    )
