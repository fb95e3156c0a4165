"""The summary in each of its formats."""

import csv
import io
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from oracles import series
from statsmodels.iolib.summary import Summary

import segreg

NAMES = ["a_b & <c> 50%", "=1+1", "[x]^{~}\\$#", "a very long name " * 6 + "indeed"]


@pytest.fixture(scope="module")
def summary():
    df, _ = series(q=5)
    df = df.set_axis([*NAMES, "<y>"], axis=1).tz_localize("UTC").shift(1, "ms")
    return segreg.fit(df, "`<y>` ~ " + " + ".join(f"`{name}`" for name in NAMES), 2).summary()


def test_text_shows_the_fit_in_80_columns(nile, summary):
    res = segreg.fit(nile, "flow ~ 1", cov_type="nonrobust")
    assert isinstance(res.summary(), Summary)
    lines = [line.split() for line in str(res.summary()).splitlines()]
    assert ["1", "1899", "1970", "72", "1105410"] in lines
    assert ["Intercept", "849.97", "14.705", "57.80", "0.000", "820.65", "879.29"] in lines
    assert ["Dep.", "variable:", "flow", "Status:", "optimal"] in lines
    assert max(map(len, summary.as_text().splitlines())) <= 80


def test_names_stay_text_in_html(summary):
    page = ElementTree.fromstring(f"<body>{summary.as_html()}</body>")
    assert {*NAMES, "<y>"} <= {(cell.text or "").strip() for cell in page.iter("td")}


def test_names_stay_text_in_csv(summary):
    cells = {cell for row in csv.reader(io.StringIO(summary.as_csv())) for cell in row}
    assert {NAMES[0], "'=1+1", NAMES[2]} <= cells
    assert not any(cell.startswith("'-") for cell in cells)


def test_names_stay_text_in_latex(summary):
    assert r"a\_b \& $<$c$>$ 50\%" in summary.as_latex()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_the_latex_compiles(summary, tmp_path):
    head = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "a.tex").write_text(f"{head}\n{summary.as_latex()}\n\\end{{document}}")
    run = subprocess.run(
        ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "a.tex"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout
