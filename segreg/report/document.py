"""A statsmodels ``Summary`` whose cells stay text in every format."""

import csv
import html
import io
import re
import textwrap
from dataclasses import dataclass
from itertools import zip_longest

from statsmodels.iolib.summary import Summary
from statsmodels.iolib.table import SimpleTable

from segreg.report import latex

WIDTH = 78
SIDE_BY_SIDE = 5
"""The most regimes in one table."""

_SIDES = {"l": "left", "r": "right"}
_TABLE_STYLE = "border-collapse: collapse; border-bottom: 1px solid; margin-bottom: 1em"
_CAPTION_STYLE = "caption-side: top; text-align: left; white-space: nowrap"


@dataclass(frozen=True)
class Section:
    """One table of a summary; ``align`` has an "l" or "r" for each column.

    A line is drawn above the row ``rule``, in the formats that have lines.
    """

    rows: list[list[str]]
    align: str
    header: list[str] | None = None
    title: str | None = None
    rule: int | None = None

    def markup(self) -> str:
        """Return the section as an HTML table that needs no style sheet."""

        def row(cells: list[str], tag: str, *, ruled: bool) -> str:
            rule = "; border-top: 1px solid" * ruled
            styles = (f"text-align: {_SIDES[side]}; padding: 2px 8px{rule}" for side in self.align)
            pairs = zip(styles, map(html.escape, cells), strict=True)
            return "<tr>" + "".join(f'<{tag} style="{a}">{b}</{tag}>' for a, b in pairs) + "</tr>"

        lines = [f'<table class="simpletable" style="{_TABLE_STYLE}">']
        if self.title:
            lines.append(f'<caption style="{_CAPTION_STYLE}">{html.escape(self.title)}</caption>')
        if self.header:
            lines.append(row(self.header, "th", ruled=True))
        lines += [row(each, "td", ruled=i in (0, self.rule)) for i, each in enumerate(self.rows)]
        return "\n".join([*lines, "</table>"])

    def lines(self) -> list[str]:
        """Return the section as plain text, wrapping its widest columns if it must."""
        rows = [self.header, *self.rows] if self.header else self.rows
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        room = WIDTH - 2 * (len(widths) - 1)
        while sum(widths) > room:
            widths[widths.index(max(widths))] -= 1
        growing = [i for i, side in enumerate(self.align) if side == "r"] or [0]
        for _ in range(room - sum(widths)):  # even columns line up from table to table
            widths[min(growing, key=widths.__getitem__)] += 1
        lines = []
        for row in rows:
            if self.rule is not None and row is self.rows[self.rule]:
                lines.append("-" * WIDTH)
            parts = map(_wrap, row, widths)
            for line in zip_longest(*parts, fillvalue=""):
                cells = zip(line, widths, self.align, strict=True)
                padded = (
                    text.ljust(n) if side == "l" else text.rjust(n) for text, n, side in cells
                )
                lines.append("  ".join(padded).rstrip())
            if row is self.header:
                lines.append("-" * WIDTH)
        return [*_wrap(self.title, WIDTH), *lines] if self.title else lines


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
        wide, parts = len(self._sections) > 1, [rf"\textbf{{{latex.escape(self._title)}}}"]
        for each in self._sections:
            parts += latex.tabulars(
                each.rows, each.align, each.header, each.title, each.rule, wide=wide
            )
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


def _wrap(text: str, width: int) -> list[str]:
    return [text] if len(text) <= width else textwrap.wrap(text, width, break_on_hyphens=False)


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$#]", r"\\\g<0>", " ".join(text.split()))


def _inert(cell: str) -> str:
    """Keep a spreadsheet from running a cell as a formula."""
    number = re.fullmatch(r"[+-]?[\d.]+(e[+-]\d+)?\**", cell)
    return "'" + cell if cell.startswith(tuple("=+-@\t\r")) and not number else cell
