"""The examples run, and say what their text claims."""

import runpy
from pathlib import Path

import nbclient
import nbformat
from polars.testing import assert_frame_equal
from pytest import approx

EXAMPLES = Path(__file__).parent.parent / "examples"


def run_marimo(name):
    """The variables that the notebook's cells define."""
    return runpy.run_path(str(EXAMPLES / name))["app"].run()[1]


def test_the_tour_gives_the_textbook_answers_in_both_engines():
    found = run_marimo("attribute_types.py")
    for section, column, answers in [
        ("numeric", "minkowski", [4.3267, 6.1534, 3.2711]),
        ("nominal", "dist", [1, 1, 0, 1, 1, 1]),
        ("binary", "without_absences", [2 / 3, 1 / 3, 3 / 4]),
        ("ordinal", "z", [1, 0, 0.5, 1]),
        ("mixed", "dist", [0.8492, 0.6508, 0.1349, 0.8333, 0.7143, 0.7857]),
        ("cosine", "similarity", [0.8944]),
    ]:
        assert found[f"{section}_sql"][column].to_list() == approx(answers, abs=1e-4)
        assert_frame_equal(found[f"{section}_sql"], found[f"{section}_polars"], check_dtypes=False)
    assert found["axioms"].filter(axiom="triangle")["b_id"].item() == "north-east"


def test_similar_documents():
    found = run_marimo("similar_documents.py")
    assert "while" in found["similar"]["right_id"]
    assert ("execmodel", "naming") in found["near_duplicates"].select("left_id", "right_id").rows()


def test_segments_and_outliers():
    notebook = nbformat.read(EXAMPLES / "segments_and_outliers.ipynb", as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    results = "print(silhouettes.idxmax(), outliers['id'].tolist(), outliers_in_sql['id'].tolist())"
    notebook.cells.append(nbformat.v4.new_code_cell(results))
    nbclient.execute(notebook)
    assert notebook.cells[-1].outputs[0].text == "4 [185, 293, 114] [185, 293, 114]\n"
    pages = [
        output.get("data", {}).get("text/html", "") for cell in notebook.cells for output in cell.get("outputs", [])
    ]
    assert sum("vegaEmbed" in page for page in pages) == 3


def test_look_alikes(capsys):
    found = runpy.run_path(str(EXAMPLES / "look_alikes.py"))
    assert found["pairs"].row(0)[:2] == ("PAL0809/N15A2", "PAL0809/N16A2")
    assert found["terms"]["term"].sum() == approx(found["pairs"]["dist"][0])
    assert "Too little is known to compare: PAL0708/N2A2, PAL0910/N38A2" in capsys.readouterr().out
