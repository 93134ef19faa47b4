"""One interface to the tokenizers package, whose versions 0.x and 1.x are called differently."""

from pathlib import Path
from typing import Any

import tokenizers

from askonce.core.text import well_formed

_library: Any = tokenizers
_IS_1X = hasattr(tokenizers, "Truncation")


class Tokenizer:
    """A model's tokenizer, safe to share among threads. A special token spelled in a text is only text."""

    def __init__(self, file: Path) -> None:
        inner = _library.Tokenizer.from_file(str(file))
        if _IS_1X:
            inner.padding = inner.truncation = None
            inner = inner.compile()
        else:
            inner.no_padding()
            inner.no_truncation()
            inner.encode_special_tokens = True
        self._inner, self._copies = inner, dict[int, Any]()
        self.token_to_id, self.id_to_token = inner.token_to_id, inner.id_to_token

    def encode(self, *texts: str, window: int | None = None) -> tokenizers.Encoding:
        """One text or a pair, as `ids`, `attention_mask` and `type_ids`, of at most `window` tokens."""
        given = [well_formed(text) for text in texts]
        if _IS_1X:
            cut = {"truncation": _library.Truncation(window)} if window else {}
            return self._inner.encode(given if given[1:] else given[0], encode_special_tokens=True, **cut)  # type: ignore[no-any-return]
        encoding: tokenizers.Encoding = self._inner.encode(*given)
        if window and len(encoding.ids) > window:
            encoding = self._truncating(window).encode(*given)
        return encoding

    def _truncating(self, window: int) -> Any:
        """In 0.x truncation is a state of the tokenizer, so the rare text that needs it gets a copy."""
        if window not in self._copies:
            copy = _library.Tokenizer.from_str(self._inner.to_str())
            copy.encode_special_tokens = True
            copy.enable_truncation(window)
            self._copies[window] = copy
        return self._copies[window]
