"""The scaling thesis's claims beside our measurements.

`tables` condenses the stores of `leadline reproduce scaling-law` and of the study files in
`experiments/studies` into small CSV files, keeping the cells that those stores lack. `extend`
needs no store: it trains the seeds that the files lack, and adds them cell by cell. `figures`
needs only the files: it redraws the figures, and prints the number that decides each claim.

Usage: python experiments/scaling_law.py tables STORE... [--seeds N]
       python experiments/scaling_law.py extend STUDY... [--seeds N]
       python experiments/scaling_law.py figures
"""

import argparse
from pathlib import Path

from scaling_law_claims import print_claims
from scaling_law_evidence import read_evidence
from scaling_law_extension import extend_counts
from scaling_law_figures import draw_figures
from scaling_law_tables import walked_studies, write_tables

from leadline.errors import InputError

ROOT = Path(__file__).resolve().parents[1]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    steps = parser.add_subparsers(dest="step", required=True)
    tables, extend, figures = map(steps.add_parser, ("tables", "extend", "figures"))
    tables.add_argument("stores", nargs="+", type=Path, metavar="STORE")
    extend.add_argument("studies", nargs="+", choices=list(walked_studies(None)))
    for step in (tables, extend):
        step.add_argument("--seeds", type=int, help="of the main grid, as for `leadline reproduce`")
    figures.add_argument("--figures", type=Path, default=ROOT / "docs" / "figures")
    for step in (tables, extend, figures):
        step.add_argument("--results", type=Path, default=ROOT / "experiments" / "results")
    arguments = parser.parse_args()
    try:
        if arguments.step == "tables":
            write_tables(arguments.stores, arguments.results, arguments.seeds)
        elif arguments.step == "extend":
            extend_counts(arguments.studies, arguments.results, arguments.seeds)
        else:
            evidence = read_evidence(arguments.results)
            print_claims(evidence)
            draw_figures(evidence, arguments.figures)
    except InputError as error:
        parser.exit(2, f"Error: {error}\n")


if __name__ == "__main__":
    main()
