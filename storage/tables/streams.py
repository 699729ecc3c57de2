"""Decompress and decode the files that hold text."""

import codecs
import io
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from catfit.storage.tables.source import validate_byte_count

_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_CHUNK_BYTES = 2**20
# With every codec allowed, charset_normalizer misdetects Windows-1252 text as cp775 or cp1250.
_DETECTED_ENCODINGS = ["utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]


def strip_compression_suffix(path: Path) -> Path:
    """Return `path` without a suffix such as .gz."""
    return path.with_suffix("") if path.suffix.lower() in _COMPRESSIONS else path


def open_bytes(path: Path) -> Any:
    """Return an Arrow stream of the decompressed bytes of `path`."""
    return pa.input_stream(str(path), _COMPRESSIONS.get(path.suffix.lower()))


def open_text(path: Path, encoding: str, errors: str = "strict") -> io.TextIOWrapper:
    """Return a stream of the decompressed and decoded text of `path`."""
    return io.TextIOWrapper(open_bytes(path), encoding, errors)


def validate_size(path: Path, max_bytes: int) -> None:
    """Raise `InputError` if `path` exceeds `max_bytes`, before or after decompression."""
    validate_byte_count(path.stat().st_size, max_bytes, path)
    if path.suffix.lower() in _COMPRESSIONS:
        with open_bytes(path) as stream:
            byte_count = 0
            while chunk := stream.read(_CHUNK_BYTES):
                byte_count += len(chunk)
                validate_byte_count(byte_count, max_bytes, path)


def resolve_encoding(path: Path, encoding: str) -> str:
    """Return `encoding`, unless that is UTF-8 and the start of `path` is in another common one."""
    if encoding != "utf-8":
        return encoding
    with open_bytes(path) as stream:
        sample = stream.read(_CHUNK_BYTES)
    with suppress(UnicodeDecodeError):
        # Without a byte-order mark, Latin text in UTF-16 is valid UTF-8 with many null characters.
        if "\0" not in codecs.getincrementaldecoder(encoding)().decode(sample)[:4]:
            return encoding
    from charset_normalizer import from_bytes

    match = from_bytes(sample, cp_isolation=_DETECTED_ENCODINGS).best()
    return match.encoding if match else encoding


def list_encoding_notes(stated: str, resolved: str) -> list[str]:
    """Return a note if Windows-1252 was assumed, since other code pages are misdetected as it."""
    if resolved == stated or resolved != "cp1252":
        return []
    return ["The text is read as Windows-1252; if labels look garbled, set encoding under [data]."]
