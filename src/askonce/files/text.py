"""A user's file as text, in whichever encoding it was saved."""

import io
from typing import IO

SAMPLE_BYTES = 32 * 2**20

# Unicode, and the code pages in which Windows saves plain text.
_ENCODINGS = (
    "ascii utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 "
    "cp874 cp932 cp949 cp1250 cp1251 cp1252 cp1253 cp1254 cp1255 cp1256 cp1257 cp1258 gb18030 big5"
).split()


def open_text(data: IO[bytes]) -> "io.TextIOWrapper[IO[bytes]]":
    """Reading it raises UnicodeError for bytes that are not text. Line ends stay as they are."""
    import chardet

    encoding = chardet.detect(data.read(SAMPLE_BYTES), max_bytes=SAMPLE_BYTES, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise UnicodeError("it is not a text file")
    data.seek(0)
    return io.TextIOWrapper(data, encoding.replace("ascii", "utf-8"), newline="")  # more may follow the sample
