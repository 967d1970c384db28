"""Printing where the output's encoding lacks a character, as cp1252 and ASCII lack ψ."""

import codecs
import io
import sys

_RAISED = {"¹": "1", "²": "2", "³": "3", "ⁿ": "n"}
_SPELLINGS = {
    **{"ψ": "psi", "ε": "epsilon", "σ": "sigma", "χ": "chi", "β": "beta", "γ": "gamma", "₀": "0"},
    **{"−": "-", "–": "-", "×": "x", "·": "*", "±": "+/-", "√": "sqrt ", "≤": "<=", "≥": ">="},
}
# Typer takes "ascii" for a mistake, and writes UTF-8 there. So it is given ASCII by another name.
_ASCII = "leadline_ascii"


def spell_out_missing_characters() -> None:
    """Leadline's symbols get their names, and any other character an escape such as \\u732b."""
    codecs.register_error("leadline", _spell_out)
    codecs.register(_find_codec)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            is_ascii = codecs.lookup(stream.encoding).name == "ascii"
            stream.reconfigure(encoding=_ASCII if is_ascii else None, errors="leadline")


def _find_codec(name: str) -> codecs.CodecInfo | None:
    if name != _ASCII:
        return None
    plain = codecs.lookup("ascii")
    return codecs.CodecInfo(*plain, plain.incrementalencoder, plain.incrementaldecoder, _ASCII)


def _spell_out(error: UnicodeError) -> tuple[str | bytes, int]:
    assert isinstance(error, UnicodeEncodeError)
    before, character = error.object[error.start - 1 : error.start], error.object[error.start]
    if "\udc80" <= character <= "\udcff":  # A byte of a file's name, which Python could not decode.
        return character.encode("ascii", "surrogateescape"), error.start + 1
    if character in _RAISED:
        return ("" if before in _RAISED else "^") + _RAISED[character], error.start + 1
    return _SPELLINGS.get(character, ascii(character)[1:-1]), error.start + 1
