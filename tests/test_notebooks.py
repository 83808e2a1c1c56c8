"""Each notebook runs from top to bottom, and shows what it should."""

from pathlib import Path

import nbclient
import nbformat
import pytest

NOTEBOOKS = Path(__file__).resolve().parent.parent / "notebooks"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "figures", "shown"),
    [
        ("1_first_comparison", 4, "Co-expression is conserved"),
        ("2_cluster", 0, "http://127.0.0.1:"),
        ("3_reusing_networks", 1, "<caption>Similarity store</caption>"),
        ("4_modules", 5, "modules hold"),
        ("5_two_conditions", 4, "pairs passed"),
        ("6_signatures_and_cells", 4, "active blocker"),
        ("7_many_species", 5, "Poorly sampled: F"),
    ],
)
def test_the_notebook_runs(name, figures, shown):
    notebook = nbformat.read(NOTEBOOKS / f"{name}.ipynb", as_version=4)
    nbclient.NotebookClient(notebook, timeout=300).execute()
    outputs = str(executed := [output for cell in notebook.cells for output in cell.get("outputs", [])])
    assert sum("image/png" in output.get("data", {}) for output in executed) == figures
    assert shown in outputs
    assert "100% |" in outputs  # a progress bar
    assert "Warning" not in outputs
