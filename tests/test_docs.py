"""The manual's snippets run, and what is generated for it is current."""

import re
import runpy
from pathlib import Path

import polars_stub
import pytest

import proxsql
from proxsql.maths import registry

ROOT = Path(__file__).parent.parent
NEED_EXTRAS = ("spark.md", "dbt.md")
PAGES = [ROOT / "README.md", *sorted(page for page in ROOT.glob("docs/*.md") if page.name not in NEED_EXTRAS)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_snippets_run_and_links_lead_somewhere(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "_BY_NAME", dict(registry._BY_NAME))
    text = page.read_text(encoding="utf-8")
    scope, con = {}, proxsql.connect()
    for language, code in re.findall(r"(?ms)^```(python|sql)\n(.*?)^```", text):
        if language == "python":
            exec(compile(code, str(page), "exec"), scope)
        else:
            for statement in con.extract_statements(code):
                con.execute(statement).fetchall()
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists(), target


def measures_table():
    def number(value):
        return f"{value:.5g}".replace("inf", "∞").replace("-", "−")

    lines = ["| Measure | Input | Formula | Distances | Metric | `_sim` | Weights |", "|---" * 7 + "|"]
    for row in registry.catalogue():
        names = ", ".join(f"`{name}`" for name in (row["name"], *row["aliases"]))
        flags = ("yes" if row[flag] else "" for flag in ("is_metric", "has_sim", "weighted"))
        span = f"{number(row['min_dist'])} to {number(row['max_dist'])}"
        lines.append("| " + " | ".join((names, row["input"], row["formula"].replace("|", r"\|"), span, *flags)) + " |")
    return "\n".join(lines)


def with_current_table(text):
    table = f"<!-- table -->\n{measures_table()}\n<!-- end of table -->"
    return re.sub(r"(?s)<!-- table -->.*<!-- end of table -->", lambda _: table, text)


def test_the_measures_table_is_current():
    text = (ROOT / "docs/measures.md").read_text(encoding="utf-8")
    assert text == with_current_table(text), "run python tests/test_docs.py"


def test_the_polars_stub_is_current():
    assert polars_stub.STUB.read_text(encoding="utf-8") == polars_stub.text(), "run python tests/test_docs.py"


def test_the_quickstart(capsys):
    found = runpy.run_path(str(ROOT / "examples/quickstart.py"))["in_duckdb"]
    assert "native path" in capsys.readouterr().out
    assert (found["digit"] == found["digit_b"]).all() and found["sim"].min() > 0.99


if __name__ == "__main__":
    page = ROOT / "docs/measures.md"
    page.write_text(with_current_table(page.read_text(encoding="utf-8")), encoding="utf-8")

    polars_stub.STUB.write_text(polars_stub.text(), encoding="utf-8")
