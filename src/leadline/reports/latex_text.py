"""Any text as LaTeX that compiles without packages and shows that text, and how wide it is."""

import unicodedata
from functools import lru_cache


def _commands(form: str, characters: str, names: str) -> dict[str, str]:
    return {own: form % name for own, name in zip(characters, names.split(), strict=True)}


_ESCAPES = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **_commands(r"\text%s{}", "\\~^`", "backslash asciitilde asciicircum asciigrave"),
    **_commands(r"\text%s{}", "<>|", "less greater bar"),
    '"': r"\texttt{\char34}",
    # Bare, these would be read as options to the line break before them.
    **_commands("{%s}", "[]*", "[ ] *"),
    **_commands("%s", "–—‘’“”", "-- --- ` ' `` ''"),
    **_commands(r"\%s{}", "…ßøØłŁæÆœŒ", "dots ss o O l L ae AE oe OE"),
    **_commands(
        r"$\%s$", "αβγδεϵζηθι", "alpha beta gamma delta varepsilon epsilon zeta eta theta iota"
    ),
    **_commands(r"$\%s$", "κλμµνξπρστυ", "kappa lambda mu mu nu xi pi rho sigma tau upsilon"),
    **_commands(r"$\%s$", "φϕχψω", "varphi phi chi psi omega"),
    **_commands(r"$\%s$", "ΓΔΘΛΞΠΣΦΨΩ", "Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"),
    **_commands(r"$\%s$", "×·±≤≥≠≈∞→", "times cdot pm leq geq neq approx infty rightarrow"),
    **_commands("$^%s$", "⁰¹²³⁴⁵⁶⁷⁸⁹ⁿ°", r"0 1 2 3 4 5 6 7 8 9 n \circ"),
    **_commands("$_%s$", "₀₁₂₃₄₅₆₇₈₉", "0 1 2 3 4 5 6 7 8 9"),
    "−": "$-$",
}
_ACCENTS = _commands(
    r"\%s",
    "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
    "` ' ^ ~ = u . \" r H v c",
)
# In points, no less than in Computer Modern of 8 points, which is wider than Times.
_WIDTHS = {
    **dict.fromkeys(" .,:;!'il[]jf", 2.9),
    **dict.fromkeys("()trsI-", 3.4),
    **dict.fromkeys('0123456789_/aceogz–$*"{}\\~^', 4.3),
    **dict.fromkeys("bdhknpquvxyJS", 4.8),
    **dict.fromkeys("mw%&#@", 7.2),
    **dict.fromkeys("MW—æœÆŒ∞→", 8.8),
    "…": 12.0,
}
_OTHER_WIDTH, _CODE_WIDTH = 6.7, 50.0


def latex_text(text: str) -> str:
    """Where pdfLaTeX cannot set a character, it shows its code. XeLaTeX and LuaLaTeX keep it."""
    text = unicodedata.normalize("NFC", text)
    # TeX would join two hyphens into a dash, and two commas or apostrophes into a quotation mark.
    return "".join(
        _escaped(character) + "{}" * (character == following and character in "-,'")
        for character, following in zip(text, text[1:] + " ", strict=False)
    )


@lru_cache(maxsize=2**16)
def text_width(text: str) -> float:
    """In points, the most that `latex_text` takes in type of 8 points."""
    return sum(
        _CODE_WIDTH if "Umathcode" in _escaped(own) else _WIDTHS.get(own, _OTHER_WIDTH)
        for own in text
    )


def _escaped(character: str) -> str:
    if character in _ESCAPES:
        return _ESCAPES[character]
    if character.isspace() or unicodedata.category(character) == "Cc":
        return " "
    if character.isascii():
        return character
    base, *marks = list(unicodedata.normalize("NFD", character))
    if base.isascii() and base.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"{_ACCENTS[marks[0]]}{{{base}}}"
    return rf"{{\ifdefined\Umathcode {character}\else[U+{ord(character):04X}]\fi}}"
