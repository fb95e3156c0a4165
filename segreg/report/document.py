"""A statsmodels ``Summary`` whose cells stay text in every format."""

import csv
import html
import io
import re
import textwrap

from statsmodels.iolib.summary import Summary
from statsmodels.iolib.table import SimpleTable

from segreg.report import latex
from segreg.report.section import WIDTH, Section


class Document(Summary):  # type: ignore[misc]
    """A title, tables and notes, as text, HTML, LaTeX, Markdown or CSV."""

    def __init__(self, title: str, sections: list[Section], notes: list[str]) -> None:
        super().__init__()
        self._title, self._sections = title, sections
        self.tables = [SimpleTable(each.rows, each.header, title=each.title) for each in sections]
        self.add_extra_txt(notes)

    def __repr__(self) -> str:
        return self.as_text()

    @property
    def _notes(self) -> list[str]:
        return str(self.extra_txt).splitlines()

    def as_text(self) -> str:
        """Return plain text of at most 78 columns."""
        lines = [self._title.center(WIDTH).rstrip(), "=" * WIDTH]
        for section in self._sections:
            lines += [*section.lines(), "=" * WIDTH]
        for note in self._notes:
            lines += textwrap.wrap(note, WIDTH, initial_indent="* ", subsequent_indent="  ")
        return "\n".join(lines)

    def as_html(self) -> str:
        """Return HTML tables."""
        tables = [section.markup() for section in self._sections]
        notes = [f"<p>{html.escape(note)}</p>" for note in self._notes]
        title = f"<p><strong>{html.escape(self._title)}</strong></p>"
        opening = '<div class="tex2jax_ignore mathjax_ignore">'  # or notebooks typeset $ to $
        return "\n".join([opening, title, *tables, *notes, "</div>"])

    def as_latex(self) -> str:
        """Return LaTeX tables, which need the booktabs package."""
        wide = len(self._sections) > 1 or not self._sections[0].is_narrow
        parts = [rf"\textbf{{{latex.escape(self._title)}}}"]
        parts += [part for each in self._sections for part in latex.tabulars(each, wide=wide)]
        narrow = r"\small\setlength{\tabcolsep}{3pt}" * wide
        lines = [rf"\begin{{center}}{narrow}", "\n\n\\medskip\n".join(parts), r"\end{center}"]
        notes = (rf"{{\footnotesize\noindent {latex.escape(note)}\par}}" for note in self._notes)
        return "\n".join([*lines, *notes])

    def as_markdown(self) -> str:
        """Return GitHub's pipe tables."""
        parts = [f"**{_markdown(self._title)}**"]
        for section in self._sections:
            parts += [_markdown(section.title)] if section.title else []
            header = section.header or [""] * len(section.align)
            rows = [list(map(_markdown, row)) for row in (header, *section.rows)]
            rows.insert(1, [":---" if side == "l" else "---:" for side in section.align])
            parts.append("\n".join(f"| {' | '.join(row)} |" for row in rows))
        return "\n\n".join([*parts, *map(_markdown, self._notes)]) + "\n"

    def as_csv(self) -> str:
        """Return comma-separated rows, with an empty one between tables."""
        rows = [[self._title]]
        for section in self._sections:
            heads = [row for row in ([section.title or ""], section.header or []) if any(row)]
            rows += [[], *heads, *section.rows]
        rows += [[], *([note] for note in self._notes)]
        output = io.StringIO()
        csv.writer(output, lineterminator="\n").writerows(map(_inert, row) for row in rows)
        return output.getvalue()


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$#]", r"\\\g<0>", " ".join(text.split()))


def _inert(cell: str) -> str:
    """Keep a spreadsheet from running a cell as a formula."""
    number = re.fullmatch(r"[+-]?[\d.]+(e[+-]\d+)?\**", cell)
    return "'" + cell if cell.startswith(tuple("=+-@\t\r")) and not number else cell
