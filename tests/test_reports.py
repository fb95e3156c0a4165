"""Summaries and tables of every kind of fit, in each of their formats."""

import csv
import io
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from markdown_it import MarkdownIt
from report_cases import AWKWARD, KINDS, documents, fitted
from statsmodels.iolib.summary import Summary
from statsmodels.iolib.summary2 import summary_col

import segreg

needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
TAGS = {"body", "div", "p", "strong", "table", "caption", "thead", "tbody", "tr", "th", "td"}


def texts(markup):
    """Return the texts of a page, which must be well formed and hold no tag from a name."""
    page = ElementTree.fromstring(f"<body>{markup}</body>")
    assert {element.tag for element in page.iter()} <= TAGS
    return sorted(filter(None, (" ".join(text.split()) for text in page.itertext())))


def typeset(documents, folder):
    """Return the log of pdflatex, which must succeed."""
    pages = "\n\\clearpage\n".join(each.as_latex() for each in documents)
    head = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (folder / "a.tex").write_text(f"{head}\n{pages}\n\\end{{document}}", encoding="utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "a.tex"]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert run.returncode == 0, run.stdout
    return run.stdout


def test_text_shows_the_fit(nile):
    res = segreg.fit(nile, "flow ~ 1", cov_type="nonrobust")
    assert isinstance(res.summary(), Summary)
    lines = [line.split() for line in str(res.summary()).splitlines()]
    assert ["1", "1899", "1970", "72", "1105410"] in lines
    assert ["Intercept", "849.97", "14.705", "57.80", "0.000", "820.65", "879.29"] in lines
    assert ["Dep.", "variable:", "flow", "Status:", "optimal"] in lines


def test_all_formats_hold_the_same_text():
    for name, document in documents().items():
        cells = [cell for row in csv.reader(io.StringIO(document.as_csv())) for cell in row]
        assert not any(re.match(r"[=+@]|'-[\d.]+$", cell) for cell in cells), name
        expected = sorted(re.sub("^'(?=[=-])", "", cell) for cell in cells if cell)
        assert any(AWKWARD["x"] in cell for cell in expected), name
        assert texts(document.as_html()) == expected, name
        assert texts(MarkdownIt().enable("table").render(document.as_markdown())) == expected, name
        assert max(map(len, document.as_text().splitlines())) <= 78, name


def test_latex_escapes_names_and_sets_numbers():
    latex = fitted("segments").table().as_latex() + fitted("segments").summary().as_latex()
    assert r"a\_b \& $<$c$>$ 50\%" in latex
    assert r"\{w\}-{}-\%" in latex
    assert re.search(r"& \$-\$[\d.]+\$\^\{\*\*\*\}\$ \\\\", latex)


@needs_latex
def test_the_latex_of_every_kind_compiles(tmp_path):
    typeset(documents().values(), tmp_path)


@needs_latex
def test_latex_stays_on_the_page_and_takes_greek_and_line_breaks(tmp_path):
    names = [*(f"x{i}" for i in range(45)), "Δπ₁ ≥ 2 €", 'é "a"\n\nb', "y"]
    df = pd.DataFrame(np.random.default_rng(0).normal(size=(99, 48)), columns=names)
    long = segreg.fit(df.rename_axis("t"), "y ~ .", 1)
    reports = [*documents(awkward=False).values(), long.table(), long.summary()]
    assert "Overfull" not in typeset(reports, tmp_path)


@needs_latex
def test_wide_tables_wrap_between_words_or_are_divided(tmp_path):
    hours = pd.date_range("2020-03-28", periods=90, freq="h", tz="Europe/Paris")
    names = ["household_disposable_income", "real_interest_rate", "y"]
    df = pd.DataFrame(np.random.default_rng(1).normal(size=(90, 3)), hours, names)
    fits = {"least squares": segreg.fit(df, f"y ~ {names[0]} * {names[1]}", 5)}
    fits["absolute"] = segreg.fit(df, "y ~ 1", 2, loss="absolute")
    reports = [segreg.compare(fits), fits["least squares"].table(), fits["least squares"].summary()]
    assert "Overfull" not in typeset(reports, tmp_path)
    assert {"Observations", "2020-03-28", "00:00:00+01:00"} <= set(reports[0].as_text().split())


def test_a_page_break_leaves_an_estimate_with_its_error(nile):
    res = segreg.fit(nile.assign(one=1.0, m=nile.index % 24), "flow ~ one + C(m)", 1)
    first, second = res.table().as_latex().split(r"\bottomrule")[:2]
    assert first.splitlines()[-1].startswith(" & (")
    assert "C(m)" in second


def test_compare_says_why_a_number_is_missing(nile):
    fits = [
        segreg.fit(nile.assign(one=1.0), "flow ~ one", 1, loss=each) for each in ("max", "squares")
    ]
    notes = segreg.compare(fits).extra_txt
    assert "(1), (2): Not identified" in notes
    assert "(1): No standard errors" in notes


def test_long_names_wrap_in_text(nile):
    name = "a very long name " * 6 + "indeed"
    res = segreg.fit(nile.assign(**{name: np.sin(nile.index)}), f"flow ~ `{name}`", 2)
    lines = res.summary().as_text().splitlines()
    assert max(map(len, lines)) <= 78
    assert sum(line.count("indeed") for line in lines) == 2


def test_a_table_has_estimates_above_their_errors(nile):
    res = segreg.fit(nile, "flow ~ 1", cov_type="nonrobust")
    rows = list(csv.reader(io.StringIO(res.table().as_csv())))
    parts = nile["flow"][:28], nile["flow"][28:]
    assert rows[3] == ["Intercept", *(f"{part.mean():.5g}***" for part in parts)]
    assert [float(cell[1:-1]) for cell in rows[4][1:]] == pytest.approx(
        [part.sem() for part in parts], rel=1e-4
    )
    assert "*" not in res.table(stars=False).as_csv()


@pytest.mark.parametrize("kind", sorted(KINDS))
def test_a_notebook_shows_a_table(kind):
    res = fitted(kind)
    table = res.summary() if kind == "many" else res.table()
    assert res._repr_html_() == table.as_html()


def test_compare_lines_up_terms_and_keeps_each_fit_in_one_table(nile):
    fits = [segreg.fit(nile, "flow ~ 1", 2)] * 2 + [segreg.fit(nile, "flow ~ 0 + trend", 2)]
    first, second = (table.data for table in segreg.compare(fits).tables)
    assert first[0][1:] == [f"({i}) regime {j}" for i in (1, 2) for j in (0, 1)]
    assert second[0][1:] == ["(3) regime 0", "(3) regime 1"]
    rows = {row[0]: row[1:] for row in second}
    assert rows["Intercept"] == ["", ""]
    estimates = [float(cell.rstrip("*")) for cell in rows["trend"]]
    assert estimates == pytest.approx(fits[2].params.tolist(), rel=1e-4)
    with pytest.raises(segreg.OptionError, match="list or a dict"):
        segreg.compare(fits[0])


def test_summary_col_sets_results_beside_statsmodels_own(nile):
    fits = [smf.ols("flow ~ 1", nile).fit(), segreg.fit(nile, "flow ~ 1", 1, cov_type="nonrobust")]
    table = summary_col(fits, stars=True).tables[0].reset_index(drop=True)
    assert table.iloc[:2, 0].tolist() == table.iloc[2:4, 1].tolist() == ["919.3500***", "(16.9228)"]
