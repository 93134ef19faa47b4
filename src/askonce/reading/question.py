"""A prompt's question and its material. The same prompt always reads the same, on write and on lookup."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

from askonce.core import template as templates
from askonce.core.text import digest
from askonce.reading import language
from askonce.reading.courtesy import without_courtesy
from askonce.reading.labels import Label, Labels, classify
from askonce.reading.lexicon import AUXILIARIES, QUESTION_WORDS
from askonce.reading.material import MAX_QUESTION_LENGTH, Material, asks, code_form, prose_form, split_off
from askonce.reading.tokens import Token, tokenize
from askonce.reading.words import remembered, sentences

# Raise it with any change to what is embedded or to the groups, and stores derive both again.
VERSION = 5

# Around identical material, the instruction is a small part of the prompt. The verifier must still pass it.
_INSTRUCTION_WEIGHT = 0.1
_NO_QUESTION = "..."  # stands in where a prompt is all material
_STORY_LENGTH, _SENTENCES_READ = 3000, 4
_ASKS_FOR_SUMMARY = re.compile(
    r"summar|\b(?:sum (?:\w+ ){0,2}up|condense|shorten|text shorter|recap|gist|tl;?dr"
    r"|overview|abstract|(?:key|main) points)\b",
    re.IGNORECASE,
)
_POINTS_AT_TEXT = re.compile(r"\b(?:follow(?:s|ing)|below|above)[.:]$")  # an order, whatever its verb
_QUOTED_WHOLE = re.compile(r'"([^"]*)"')


@dataclass(frozen=True)
class Question:
    """What a prompt asks, and about what. Each part is worked out when it is first needed."""

    text: str
    parts: Material
    frame: tuple[str, str] = ("", "")  # the text before and after it, in a template that it fitted
    template: str | None = None
    language: str | None = None  # set where the multilingual models are to read it

    @cached_property
    def tokens(self) -> tuple[Token, ...]:
        return tokenize(self.text)

    @cached_property
    def material(self) -> str:
        """A digest of all that must match; empty if the prompt is only a question."""
        code, prose, (before, after) = code_form(self.parts), self.parts.prose, self.frame
        own = digest(f"{len(code)} {code}{' '.join(prose_form(prose))}") if code or prose or not self.tokens else ""
        return digest(f"{len(before)} {before}{after}{own}") if self.template else own

    @cached_property
    def form_only(self) -> str | None:
        """Why nothing may match it but another form of itself."""
        return None if self.language else language.unreadable(self.tokens)

    @cached_property
    def labels(self) -> Labels:
        """What the classifier sees in the question, and in those sentences of the prompt that ask something."""
        said = sentences(self.text)
        own = [self.text, *(each for each in said if len(said) > 1 and asks(each))] if said else []
        own += [self.frame[0].rpartition("\n")[2] + self.text[:MAX_QUESTION_LENGTH]] if self.template else []
        prose = "" if self.summarises else self.parts.prose
        # The request in a long story may stand anywhere. In a document with a question of its own, it is material.
        told = _asking(prose) if prose else []
        found = _labels_of([*own, *(told if not said or len(prose) <= _STORY_LENGTH else ())])
        tasks = _labels_of(told).sure & {Label.TASK}
        # Code is compared as code, and a summary outlasts a change of form.
        no_task = {Label.TASK} if self.parts.code or self.summarises else set()
        return Labels((found.sure | tasks) - no_task, found.possible - no_task)

    @property
    def summarises(self) -> bool:
        return bool(self.parts.prose and _ASKS_FOR_SUMMARY.search(self.text))

    @property
    def is_instruction(self) -> bool:
        """Whether it says what to do with its code, or asks for a summary of its text."""
        return bool((self.parts.code or self.summarises) and self.tokens) and not (self.template or self.language)

    @property
    def is_document(self) -> bool:
        """Small edits leave a summary standing, but one word may be the answer to a question."""
        summarises = bool(self.parts.prose) and (self.summarises or not self.tokens)
        return summarises and not (self.parts.code or self.template or self.language)

    def similarity(self, cosine: float) -> float:
        """The whole prompt's similarity to one with the same material, given the cosine of their questions."""
        return round(1 - (1 - cosine) * self._weight, 4)

    def least_cosine(self, threshold: float) -> float:
        return round(max(-1.0, 1 - (1 - threshold) / self._weight), 4)

    @property
    def _weight(self) -> float:
        return _INSTRUCTION_WEIGHT if self.is_instruction else 1.0

    @cached_property
    def form(self) -> str:
        return " ".join(token.text for token in self.tokens)

    @cached_property
    def embedded(self) -> str:
        """What the embedder is given: equal for all forms of a question, and with likely typos put right."""
        if not self.tokens:
            return _NO_QUESTION
        if self.language:
            return language.bare(self.text)
        return sentence_of(self.tokens if self.form_only else tuple(token.corrected() for token in self.tokens))


def read(prompt: str, template: str | None = None, multilingual: bool = False) -> Question:
    """With `multilingual`, a question in one of the other supported languages is marked as such."""
    found = _read(prompt, template)
    spoken = language.identify(found.text) if multilingual and found.tokens else None
    return replace(found, language=spoken) if spoken else found


def sentence_of(tokens: tuple[Token, ...], cased: bool = False) -> str:
    spelled = (token.raw if cased and token.capitalised else token.text for token in tokens)
    text = " ".join(spelled).replace(" 's", "'s")
    is_asked = bool(tokens) and (tokens[0].text in AUXILIARIES or any(each.text in QUESTION_WORDS for each in tokens))
    return text + ("?" if is_asked else ".")


@remembered(2048)
def _read(prompt: str, template: str | None) -> Question:
    if template and (cut := templates.cut(template, prompt)):
        before, inner, after = cut
        return replace(_read(inner, None), frame=(before, after), template=template)
    parts = split_off(prompt)
    text = without_courtesy(parts.question)
    return Question(whole[1] if (whole := _QUOTED_WHOLE.fullmatch(text)) else text, parts)


def _asking(prose: str) -> list[str]:
    """The sentences at its ends, and the first and last few that ask something."""
    said = sentences(prose if len(prose) < 2 * _STORY_LENGTH else f"{prose[:_STORY_LENGTH]}\n{prose[-_STORY_LENGTH:]}")
    asking = [each for each in said if asks(each) or _POINTS_AT_TEXT.search(each)]
    return list(dict.fromkeys([*asking[:_SENTENCES_READ], *asking[-_SENTENCES_READ:]] or [*said[:1], *said[-1:]]))


def _labels_of(texts: list[str]) -> Labels:
    found = [classify("user", text) for text in texts]
    return Labels(frozenset().union(*(x.sure for x in found)), frozenset().union(*(x.possible for x in found)))
