"""What a fresh Jupyter kernel shows."""

import nbformat
import pytest
from nbclient import NotebookClient

CELLS = {
    "import leadline\nstudy = dict(agent='random', env='cartpole', steps=300, seeds=2)": "",
    "leadline.estimate(study)": "<table",
    "leadline.sweep(study, workers=1)": "<table",
    "leadline.evaluate('random', 'cartpole')": "<table",
    "leadline.fit()": "<table",
    "figures = leadline.figures('leadline-results')\nfigures['curve-return']": "<img",
    "figures": "<img",
}


@pytest.mark.slow
def test_results_are_tables_and_figures_are_pictures_and_nothing_warns(tmp_path):
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS)))

    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()

    nbformat.write(notebook, tmp_path / "shown.ipynb")
    for cell, tag in zip(notebook.cells, CELLS.values(), strict=True):
        assert [output for output in cell.outputs if output.output_type == "stream"] == []
        assert "widgets" not in "".join(x.data.get("text/plain", "") for x in cell.outputs)
        assert not tag or tag in cell.outputs[-1].data["text/html"]
