"""The scaling thesis's claims beside our measurements.

`tables` condenses the stores of `leadline reproduce scaling-law` and of the study files in
`experiments/studies` into small CSV files, keeping the cells that those stores lack. `figures`
needs only the files: it redraws the figures, and prints the number that decides each claim.

Usage: python experiments/scaling_law.py tables STORE... [--seeds N]
       python experiments/scaling_law.py figures
"""

import argparse
from pathlib import Path

from scaling_law_claims import print_claims
from scaling_law_evidence import read_evidence
from scaling_law_figures import draw_figures
from scaling_law_tables import write_tables

from leadline import InputError

ROOT = Path(__file__).resolve().parents[1]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    steps = parser.add_subparsers(dest="step", required=True)
    tables, figures = map(steps.add_parser, ("tables", "figures"))
    tables.add_argument("stores", nargs="+", type=Path, metavar="STORE")
    tables.add_argument("--seeds", type=int, help="of the main grid, as for `leadline reproduce`")
    figures.add_argument("--figures", type=Path, default=ROOT / "docs" / "figures")
    for step in (tables, figures):
        step.add_argument("--results", type=Path, default=ROOT / "experiments" / "results")
    arguments = parser.parse_args()
    try:
        if arguments.step == "tables":
            write_tables(arguments.stores, arguments.results, arguments.seeds)
        else:
            evidence = read_evidence(arguments.results)
            print_claims(evidence)
            draw_figures(evidence, arguments.figures)
    except InputError as error:
        parser.exit(2, f"Error: {error}\n")


if __name__ == "__main__":
    main()
