import re
import shutil
import subprocess

import pandas as pd
import pytest

from leadline.reports.latex import latex_table, latex_text
from leadline.reports.text import as_text

# The columns of ACL's style, in Computer Modern, which is wider than its Times.
PAPER = r"""\documentclass[twocolumn]{article}
\usepackage{%s}
\setlength{\columnsep}{17pt}\setlength{\textwidth}{455pt}\setlength{\textheight}{650pt}
\begin{document}
%s
\end{document}
"""


def compiled(folder, body, packages="booktabs,graphicx"):
    """The log of pdfLaTeX, which must succeed."""
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not on the PATH.")
    (folder / "paper.tex").write_text(PAPER % (packages, body), encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, check=False)
    log = (folder / "paper.log").read_text(errors="replace")
    assert done.returncode == 0, log[-1500:]
    return log


def test_latex_commands_stay_text():
    assert latex_text(r"\input{x} 5% $a_b$ & #") == r"\texttt{\char92}input\{x\} 5\% \$a\_b\$ \& \#"
    assert latex_text("<b>\n\n^^5c") == "$<$b$>$  " + r"\texttt{\char94}" * 2 + "5c"


def test_a_long_table_is_split_without_losing_a_value():
    frame = pd.DataFrame({"task": "maze", "agent": [f"a{n}" for n in range(90)], "psi": range(90)})
    latex = latex_table(as_text(frame))
    assert re.findall(r"a(\d+) & (\d+) \\\\", latex) == [(str(n), str(n)) for n in range(90)]
    assert latex.count(r"Agent & $\psi$ \\") == 3 and latex.count("maze") == 1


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
    compiled(tmp_path, latex_table(as_text(frame)), "booktabs")
