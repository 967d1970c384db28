"""Tables as LaTeX that shows any text as it is, and needs only `booktabs`."""

import unicodedata

import pandas as pd

from leadline.reports.text import TextColumn

ROWS_PER_TABULAR = 40
_OPENING = r"""% Needs \usepackage{booktabs}. With graphicx, a wide table shrinks to fit its column.
\begingroup\footnotesize\setlength{\tabcolsep}{4pt}\providecommand{\resizebox}[3]{#3}"""
_FITTED = "\\noindent\\resizebox{\\ifdim\\width>\\linewidth\\linewidth\\else\\width\\fi}{!}{%%\n%s}"
_ESCAPES = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{character: rf"\texttt{{\char{ord(character)}}}" for character in '\\~^`"'},
    **{character: f"${character}$" for character in "<>|"},
    # Bare, these would be options to the line break before them, or would join into a dash.
    **{character: f"{{{character}}}" for character in "[]*-"},
    **{"−": "$-$", "–": "--", "×": r"$\times$", "²": "$^2$", "₀": "$_0$"},
    **{"ψ": r"$\psi$", "ε": r"$\varepsilon$", "β": r"$\beta$", "σ": r"$\sigma$"},
}


def latex_table(columns: list[TextColumn]) -> str:
    """Text that is the same in every row goes above. A page may break between the `tabular`s."""
    constant = [c for c in columns if not c.numeric and len(set(c.texts)) == 1 < len(c.texts)]
    columns = [column for column in columns if column not in constant] or columns
    facts = " ".join(f"{column.heading}: {column.texts[0].rstrip('.')}." for column in constant)
    parts = [_OPENING, r"\noindent " + latex_text(facts)]
    frame = pd.DataFrame([column.texts for column in columns]).T.map(latex_text)
    frame.columns = [latex_text(column.heading) for column in columns]
    alignment = "".join(map(_alignment, columns))
    for start in range(0, len(frame), ROWS_PER_TABULAR):
        rows = frame[start : start + ROWS_PER_TABULAR]
        parts.append(_FITTED % rows.to_latex(index=False, column_format=alignment).strip())
    return "\\par\\smallskip\n".join(parts) + "\\par\\endgroup\n"


def _alignment(column: TextColumn) -> str:
    longest_word = max(map(len, " ".join(column.texts).split()), default=0)
    wraps = max(map(len, column.texts)) > 50 and longest_word < 30
    return "r" if column.numeric else "p{20em}" if wraps else "l"


def latex_text(text: str) -> str:
    """Where pdfLaTeX cannot set a character, it shows its code. XeLaTeX and LuaLaTeX keep it."""
    return "".join(map(_escaped, unicodedata.normalize("NFC", text)))


def _escaped(character: str) -> str:
    if not character.isprintable():
        return " "
    if character.isascii() or character in _ESCAPES:
        return _ESCAPES.get(character, character)
    if character < "Ā" and unicodedata.normalize("NFD", character)[0].isascii():
        return character  # LaTeX itself knows Latin-1's accented letters.
    return rf"{{\ifdefined\Umathcode {character}\else[U+{ord(character):04X}]\fi}}"
