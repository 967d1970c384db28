import re
import shutil
import subprocess

import pandas as pd
import pytest

from leadline.reports.latex import latex_table
from leadline.reports.latex_text import latex_text
from leadline.reports.tables import Text, as_text

# The columns of ACL's style, in Computer Modern, which is wider than its Times.
PAPER = r"""\documentclass[twocolumn]{article}
\usepackage{booktabs}
\setlength{\columnsep}{17pt}\setlength{\textwidth}{455pt}\setlength{\textheight}{650pt}
\begin{document}
%s
\end{document}
"""


def compiled(folder, body):
    """The log of pdfLaTeX, which must succeed."""
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not on the PATH.")
    (folder / "paper.tex").write_text(PAPER % body, encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, check=False)
    log = (folder / "paper.log").read_text(errors="replace")
    assert done.returncode == 0, log[-1500:]
    return log


def test_latex_commands_stay_text():
    assert latex_text(r"\input{x} 5% $a_b$ & #") == r"\textbackslash{}input\{x\} 5\% \$a\_b\$ \& \#"
    assert (
        latex_text("<b>\n\n^^5c")
        == r"\textless{}b\textgreater{}  " + r"\textasciicircum{}" * 2 + "5c"
    )


def test_a_narrow_table_is_one_tabular_with_a_line_per_row():
    lines = latex_table(Text(["Agent", "ψ"], [["[a]", "0.8"]], [False, True])).splitlines()
    assert lines[2:-1] == [
        r"\noindent\begin{tabular}{@{}lr@{}}",
        r"\toprule",
        r"Agent & $\psi$ \\",
        r"\midrule",
        r"{[}a{]} & 0.8 \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


def test_a_wide_and_long_table_is_split_without_losing_a_value():
    columns = {f"measure_{n}": range(1000 * n + 100, 1000 * n + 220) for n in range(1, 12)}
    text = as_text(pd.DataFrame({"agent": [f"agent{row}" for row in range(120)], **columns}))
    latex = latex_table(text)
    rows = [line.removesuffix(r" \\").split(" & ") for line in latex.splitlines()]
    written = [(row[0], cell) for row in rows if row[0].startswith("agent") for cell in row[1:]]
    assert sorted(written) == sorted((row[0], cell) for row in text.rows for cell in row[1:])
    assert latex.count(r"\begin{tabular}") > 3


@pytest.mark.slow
@pytest.mark.parametrize(
    "form", [r"\input{%s}", r"\noindent\begin{minipage}{\columnwidth}\input{%s}\end{minipage}"]
)
def test_every_table_of_a_report_compiles_and_fits_a_column(full_report, form, tmp_path):
    names = [shutil.copy(path, tmp_path) for path in sorted(full_report.glob("tables/*.tex"))]
    log = compiled(tmp_path, "\n".join(form % name + r"\clearpage" for name in names))
    assert len(names) > 15 and not re.findall(r"Overfull \\hbox.*", log)


@pytest.mark.slow
def test_any_text_compiles_and_fits_a_column(awkward, tmp_path):
    printable = "".join(map(chr, range(32, 127)))
    names = [awkward, printable, "W" * 90, "ψ² −1 … naïve Łódź ε→0 😀", "[1]", "*", "a\nb\x00"]
    frame = pd.DataFrame(
        {"agent": names, "task": names[::-1], "score": -1.234e-5, "runs": range(7)}
    )
    log = compiled(tmp_path, latex_table(as_text(frame)))
    assert not re.findall(r"Overfull.*|Missing character.*", log)
