"""Every notebook runs from top to bottom, and is committed with outputs fit to publish."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def pictures(notebook):
    outputs = [output for cell in code_cells(notebook) for output in cell.outputs]
    return sum("image/png" in output.get("data", {}) for output in outputs)


@each_notebook
def test_it_runs_and_draws_the_pictures_that_it_shows(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    shown = pictures(notebook)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    assert pictures(notebook) == shown > 0


@each_notebook
def test_it_is_committed_executed_small_and_tidy(path):
    notebook = nbformat.read(path, as_version=4)
    cells = code_cells(notebook)
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert path.stat().st_size < 500_000
    for output in (output for cell in cells for output in cell.outputs):
        assert output.get("name") != "stderr"
        text = output.get("text") or output.get("data", {}).get("text/plain", "")
        assert not re.search(r"(?<![\w.])/\w+/\w+", text), "an absolute path"
