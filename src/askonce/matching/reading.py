"""A prompt as the matcher sees it. The same prompt always reads the same, on write and on lookup."""

import re
import unicodedata
from dataclasses import dataclass, replace
from functools import lru_cache

from askonce.core import template as templates
from askonce.core.text import digest
from askonce.matching.text import exclusions, layout, spelling
from askonce.matching.text.courtesy import without_courtesy
from askonce.matching.text.lexicon import AUXILIARIES, FUNCTION_WORDS, QUESTION_WORDS
from askonce.matching.text.tasks import stock_task
from askonce.matching.text.tokens import Token, tokenize

# Raise it with any change to what is embedded or to the groups, and stores derive both again.
VERSION = 1

_INSTRUCTION_WEIGHT = 0.25
_EDGE_LENGTH = 300
_REMEMBERED_LENGTH = 4000
_QUOTED_WHOLE = re.compile(r'"([^"]*)"')


@dataclass(frozen=True, slots=True)
class Reading:
    question: str
    tokens: tuple[Token, ...]
    material: str  # a digest of all that must match; empty if the prompt is only a question
    prose: str  # the material, where it is prose
    has_code: bool
    task: str | None
    excluded: str | None  # why nothing may match it but its exact self
    form_only: str | None  # why nothing may match it but another form of itself
    template: str | None = None  # the one that it fitted

    @property
    def is_document(self) -> bool:
        return bool(self.prose) and not self.has_code

    def similarity(self, cosine: float) -> float:
        """The whole prompt's similarity to one with the same material, given the cosine of their questions."""
        return round(1 - (1 - cosine) * self._weight, 4)

    def least_cosine(self, threshold: float) -> float:
        return round(max(-1.0, 1 - (1 - threshold) / self._weight), 4)

    @property
    def _weight(self) -> float:
        # Around identical code, the instruction is the lesser part of the prompt. The verifier must affirm it.
        return _INSTRUCTION_WEIGHT if self.has_code and not self.template else 1.0

    @property
    def form(self) -> str:
        return form_of(self.tokens)

    @property
    def embedded(self) -> str:
        """What the embedder is given: equal for all forms of a question, and with likely typos put right."""
        if self.task or not self.tokens:
            return self.task or self.material
        return sentence_of(self.tokens if self.form_only else tuple(map(_corrected, self.tokens)))


def read(prompt: str, template: str | None = None) -> Reading:
    return (_read if len(prompt) > _REMEMBERED_LENGTH else _read_remembered)(prompt, template)


def form_of(tokens: tuple[Token, ...]) -> str:
    return " ".join(token.text for token in tokens)


def sentence_of(tokens: tuple[Token, ...], cased: bool = False) -> str:
    spelled = (token.raw if cased and token.capitalised else token.text for token in tokens)
    text = " ".join(spelled).replace(" 's", "'s")
    asks = bool(tokens) and (tokens[0].text in AUXILIARIES or any(token.text in QUESTION_WORDS for token in tokens))
    return text + ("?" if asks else ".")


def _read(prompt: str, template: str | None) -> Reading:
    if template and (parts := templates.cut(template, prompt)):
        before, question, after = parts
        inner = _read(question, None)
        frame = f"{template}\n{before[:_EDGE_LENGTH]}\n{after[-_EDGE_LENGTH:]}"
        material = digest(f"{len(before)} {before}{after}{inner.material}")
        return replace(
            inner,
            material=material,
            prose="",
            template=template,
            excluded=inner.excluded or exclusions.verbatim_task(frame),
        )

    question, code, prose = layout.split(prompt)
    question = without_courtesy(question)
    if whole := _QUOTED_WHOLE.fullmatch(question):
        question = whole[1]
    tokens = tokenize(question)
    material = (
        digest(f"{len(code)} {code}{' '.join(map(layout.without_form, layout.prose_words(prose)))}")
        if code or prose or not tokens
        else ""
    )
    # An instruction that was not recognised as one is still at an edge of the material.
    edges = "\n".join(text[:_EDGE_LENGTH] + "\n" + text[-_EDGE_LENGTH:] for text in (code, prose) if text)
    excluded = (
        exclusions.changing_answer(question if tokens else edges)
        or exclusions.verbatim_task(f"{question}\n{edges if prose or not tokens else ''}")
        or (None if tokens or code or prose else "it has no words")
    )
    task = stock_task(tokens) if material else None
    return Reading(question, tokens, material, prose, bool(code), task, excluded, None if task else _foreign(tokens))


_read_remembered = lru_cache(maxsize=2048)(_read)


def _corrected(token: Token) -> Token:
    likely = () if token.known else spelling.corrections(token.text)
    return token.respelled(likely[0]) if likely else token


def _foreign(tokens: tuple[Token, ...]) -> str | None:
    for token in tokens:
        for character in "" if token.text.isascii() else token.text:
            foreign_letter = character.isalpha() and not unicodedata.name(character, "").startswith("LATIN")
            if foreign_letter or (unicodedata.category(character) == "So" and character != "°"):
                return f"the guards and the verifier know only English, and cannot read {character!r}"
    spoken = [token for token in tokens if token.kind == "word"]
    # A word that may be a typo is half a sign of another language.
    strange = sum(0.5 if spelling.corrections(token.text) else 1 for token in spoken if not token.known)
    grammar = sum(token.text in FUNCTION_WORDS and len(token.text) > 1 for token in spoken)
    if strange > 0.4 * len(spoken) or (strange >= 1 and grammar * 6 < len(spoken) and strange > 0.15 * len(spoken)):
        return "it does not seem to be English, the one language that the guards and the verifier know"
    return None
