"""Cutting a long text into pieces that fit the embedder."""

PASSAGE_LENGTH = 1100
MAX_PASSAGES = 12


def passages(text: str) -> list[str]:
    """The whole text in even pieces; past the limit, pieces spread from its start to its end."""
    if len(text) <= PASSAGE_LENGTH:
        return [text]
    count = min(MAX_PASSAGES, -(-len(text) // PASSAGE_LENGTH))
    length = min(PASSAGE_LENGTH, -(-len(text) // count))
    starts = [round(number * (len(text) - length) / (count - 1)) for number in range(count)]
    return [text[_word_start(text, start) : _word_start(text, start + length)] for start in starts]


def _word_start(text: str, position: int) -> int:
    if position >= len(text):
        return position
    return text.rfind(" ", max(0, position - 40), position) + 1 or position
