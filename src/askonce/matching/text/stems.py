"""One form for a word's inflections. Derivation is left alone: an employer is not an employee."""

from functools import lru_cache

_IRREGULAR = {
    form: forms.split()[0]
    for forms in """
        buy bought, sell sold, pay paid, send sent, lend lent, spend spent, lose lost, win won, find found,
        make made, take took taken, give gave given, get got gotten, go went gone goes, come came, see saw seen,
        write wrote written, choose chose chosen, freeze froze frozen, unfreeze unfroze unfrozen, steal stole stolen,
        break broke broken, forget forgot forgotten, withdraw withdrew withdrawn, keep kept, hold held, build built,
        bring brought, teach taught, think thought, tell told, say said, know knew known, eat ate eaten, run ran,
        begin began begun, drive drove driven, fly flew flown, grow grew grown, hide hid hidden, show shown,
        speak spoke spoken, mean meant, feel felt, meet met, use used using uses, child children, man men,
        woman women, person people, foot feet, tooth teeth, mouse mice, life lives, die died dying, news,
        evening evenings, accounting, marketing, bearing bearings, wedding weddings, housing
    """.split(",")
    for form in forms.split()
}


@lru_cache(maxsize=20_000)
def stem(word: str) -> str:
    word = _IRREGULAR.get(word) or _uninflected(word)
    if len(word) > 4 and word.endswith("e"):
        word = word[:-1]
    return word[:-1] if len(word) > 4 and word[-1] == word[-2] and word[-1] in "lr" else word


def _uninflected(word: str) -> str:
    if len(word) > 4 and word.endswith(("ies", "ied")):
        return word[:-3] + "y"
    if word.endswith(("sses", "xes", "ches", "shes")):
        return word[:-2]
    if len(word) > 3 and word.endswith("s") and not word.endswith(("ss", "us", "is")):
        word = word[:-1]
    for suffix in ("ing", "ed"):
        root = word.removesuffix(suffix)
        if root != word and len(root) > 2 and set(root) & set("aeiouy") and not word.endswith("eed"):
            if root[-1] == root[-2] and root[-1] not in "lsfz" and len(root) > 3:
                return root[:-1]  # stopped
            short = len(root) == 3 and root[1] in "aeiou" and root[2] not in "aeiouwxy" and root[0] not in "aeiou"
            return root + "e" if short else root  # saved
    return word
