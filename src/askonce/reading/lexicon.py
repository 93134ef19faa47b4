"""The closed classes of English: words that hold a sentence together and say little by themselves."""


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def synonyms(groups: str) -> dict[str, str]:
    """Each word of the groups, which commas set apart, with the first word of its group."""
    return {word: group.split()[0] for group in groups.split(",") for word in group.split()}


MONTHS = "january february march april may june july august september october november december".split()
WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday".split()

ARTICLES = words("a an the")
DETERMINERS = ARTICLES | words("this that these those some any my your his her its our their")
PRONOUNS = words(
    """i me mine myself you yours yourself he him himself she hers herself it itself we us ours ourselves they them
    theirs themselves one someone somebody something anyone anybody anything there here"""
)
SUBJECTS = words("i you we they he she one")
BE = words("am is are was were be been being")
AUXILIARIES = BE | words("do does did have has had can could may might must shall should will would")
PREPOSITIONS = words(
    """about above across after against along among around as at before behind below beside between beyond by
    down during except for from in inside into near of off on onto out outside over per since than through till
    to toward towards under until up upon versus via vs with within without 's"""
)
CONJUNCTIONS = words("and or but if so because while whether although though unless then nor")
QUESTION_WORDS = words("what which who whom whose when where why how")
NEGATORS = words("not no never none nothing nobody nowhere neither nor without non")

FUNCTION_WORDS = DETERMINERS | PRONOUNS | AUXILIARIES | PREPOSITIONS | CONJUNCTIONS | QUESTION_WORDS | NEGATORS

# Words that frame a request, or stress it, without changing what is requested.
FRAMING = words(
    """able actually also basically exactly go going get gets getting got help just kindly know let like need
    needed needs please possible quite really simply tell very want wanted wants way ways wonder wondering"""
)

# Verbs that commonly open an instruction.
IMPERATIVES = words(
    """add analyse analyze answer book calculate cancel change check classify compare complete compute condense
    continue convert correct create debug define delete describe document draft edit evaluate explain extract fill
    find finish fix generate give help identify implement improve list look make optimise optimize outline provide
    read recap refactor remove review rewrite send set show solve spot suggest sum summarise summarize supply tell
    test translate turn update use walk write"""
)

_BEFORE_IS = words("what where who how when why that there")
_BEFORE_NOT = words("do does did is are was were has have had could should would must need")
CONTRACTIONS = {
    **{f"{word}{tail}": f"{word} is" for word in _BEFORE_IS for tail in ("'s", "s")},
    **{f"{word}'s": f"{word} is" for word in words("it he she here")},
    **{f"{word}{tail}": f"{word} not" for word in _BEFORE_NOT for tail in ("n't", "nt")},
    **dict.fromkeys(("can't", "cant", "cannot"), "can not"),
    **dict.fromkeys(("won't", "wont"), "will not"),
    **dict.fromkeys(("pls", "plz"), "please"),
    "shan't": "shall not",
    "let's": "let us",
    "im": "i am",
    "ive": "i have",
    "youre": "you are",
    "theyre": "they are",
    "gonna": "going to",
    "wanna": "want to",
    "vs": "versus",
}
CLITICS = {"'m": "am", "'re": "are", "'ve": "have", "'ll": "will", "'d": "would", "'s": "'s"}
