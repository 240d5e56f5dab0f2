"""Bytes as text, in whichever encoding an editor or a shell chose."""

import re

# Left open, the choice would take a short Windows-1252 file for one of its many relatives.
# Latin-1 decodes the comments of any other legacy code page, if not to the right letters.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "latin_1"]


def as_text(data: bytes) -> str:
    """Without the marks at its start and end, and with `\\n` between its lines."""
    from charset_normalizer import from_bytes  # Workers import this package, and may lack the library.

    # Code and tables of numbers are no prose, so nothing is turned down for looking like noise.
    text = str(from_bytes(data, cp_isolation=_ENCODINGS, threshold=100, language_threshold=1).best())
    return re.sub(r"\r{0,2}\n|\r", "\n", text.removeprefix("\ufeff").rstrip("\x1a"))
