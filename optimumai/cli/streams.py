"""Lets any console print our symbols and the user's text, whatever its encoding."""

from __future__ import annotations

import codecs
import io
import sys

# One character for one, so that tables stay aligned.
PLAIN = dict(zip("✓✗—–•·×µ→▸…─│━╸╺█░≈“”‘’", "+x--*.xu>>.-|===#.~\"\"''", strict=True))


def tolerate_narrow_encodings() -> None:
    codecs.register_error("optimumai.plain", _plain)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="optimumai.plain")


def _plain(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    missing = error.object[error.start : error.end]
    return "".join(PLAIN.get(symbol) or ascii(symbol)[1:-1] for symbol in missing), error.end
