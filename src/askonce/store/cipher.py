"""Encrypting values with AES-256-SIV, and hashing the words of the keyword index.

A connection of an encrypted store passes every bytes value through its cipher, on the way in and on the way out.
"""

import base64
import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from askonce.core import words
from askonce.core.errors import StoreError
from askonce.core.text import from_bytes, to_bytes

# Starts an encrypted value. It cannot start UTF-8, a zlib stream or a vector, where these bytes would be NaN.
MARK = b"\xff\xff\xff\xffask1"
_NONCE_BYTES = 16
_NAME_MARK = "\x01"
_WORD_HASH_BYTES = 8


class UndecryptableError(StoreError):
    """A value is damaged, or under a key that this process does not have."""


class _Key:
    """A key from the settings, and the separate keys that are derived from it."""

    def __init__(self, digits: str) -> None:
        # Imported here, so that a store without a key never pays for it.
        from cryptography.exceptions import InvalidTag
        from cryptography.hazmat.primitives.ciphers.aead import AESSIV
        from cryptography.hazmat.primitives.hashes import SHA256
        from cryptography.hazmat.primitives.kdf.hkdf import HKDF

        def derive(purpose: bytes, length: int) -> bytes:
            return HKDF(SHA256(), length, salt=None, info=b"askonce " + purpose).derive(bytes.fromhex(digits))

        self.digits, self.id, self.words = digits, derive(b"id", 16).hex(), derive(b"words", 32)
        # Unlike GCM, SIV sets no practical limit on how many values one key may encrypt.
        self.aead, self._invalid = AESSIV(derive(b"values", 64)), InvalidTag

    def decrypt(self, data: bytes, nonce: bytes) -> bytes | None:
        try:
            return self.aead.decrypt(data, [nonce])
        except (self._invalid, ValueError):
            return None


class Cipher:
    """Encrypts with the key, if there is one, and decrypts with it or the previous key."""

    def __init__(self, key: str | None = None, previous: str | None = None) -> None:
        self._key = _Key(key) if key else None
        self._keys = [each for each in (self._key, _Key(previous) if previous else None) if each]
        self.key_id = self._key.id if self._key else ""  # the store keeps it, to recognise its key
        self.has_keys = bool(self._keys)

    def for_key(self, key_id: str) -> "Cipher | None":
        """One that leaves a store under that key as it is. None if the key was not given."""
        return next((Cipher(each.digits) for each in self._keys if each.id == key_id), None) if key_id else NO_CIPHER

    def encrypt(self, value: object) -> Any:
        """Only bytes are encrypted. Empty ones stay empty, since they mean that the text is in another table."""
        if not (self._key and isinstance(value, bytes) and value):
            return value
        nonce = os.urandom(_NONCE_BYTES)
        return MARK + nonce + self._key.aead.encrypt(value, [nonce])

    def decrypt_row(self, row: Sequence[Any]) -> tuple[Any, ...]:
        """A value that no key fits stays as it is, and `stored_text.decode` refuses it."""
        return tuple([self._decrypt(each) if type(each) is bytes and each.startswith(MARK) else each for each in row])

    def encrypt_name(self, name: str) -> str:
        """A counter's name may quote a request, unless it is one word. Equal names stay equal, so that they add up."""
        if self._key is None or name.isidentifier():
            return name
        return _NAME_MARK + base64.b64encode(self._key.aead.encrypt(to_bytes(name), [_NAME_MARK.encode()])).decode()

    def decrypt_name(self, stored: str) -> str:
        for key in self._keys if stored.startswith(_NAME_MARK) else ():
            with suppress(ValueError):
                if name := key.decrypt(base64.b64decode(stored[1:]), _NAME_MARK.encode()):
                    return from_bytes(name)
        return stored

    def indexed(self, text: str) -> str:
        """What the keyword index is given for a text: with a key, a keyed hash of each word, once and out of order."""
        if self._key is None:
            return text
        key, found = self._key.words, set(words.WORD.findall(text.lower()))
        hashes = (hashlib.blake2b(to_bytes(word), key=key, digest_size=_WORD_HASH_BYTES) for word in found)
        return " ".join(sorted(each.hexdigest() for each in hashes))

    def _decrypt(self, value: bytes) -> bytes:
        start = len(MARK) + _NONCE_BYTES
        for key in self._keys:
            if (plain := key.decrypt(value[start:], value[len(MARK) : start])) is not None:
                return plain
        return value


NO_CIPHER = Cipher()
