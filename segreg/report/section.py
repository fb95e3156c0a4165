"""One table of a report, and how its cells wrap to fit a page."""

import html
import textwrap
from dataclasses import dataclass
from itertools import zip_longest

WIDTH, PAGE_WIDTH = 78, 70
"""The characters in a line of text, and about as many as a line of LaTeX holds."""

SIDE_BY_SIDE = 5
"""The most regimes in one table."""

_LONG_WORD = 24  # longer ones are broken before any shorter one, or a number, is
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

    @property
    def is_narrow(self) -> bool:
        """Whether it fits a page with room to spare."""
        return sum(self.widths(WIDTH)) + 3 * len(self.align) <= 0.8 * PAGE_WIDTH

    @property
    def can_fit(self) -> bool:
        """Whether it fits a page if its cells wrap between words."""
        return sum(self._word_widths) + 2 * (len(self.align) - 1) <= PAGE_WIDTH

    def widths(self, width: int) -> list[int]:
        """Return the columns' widths, with the widest narrowed until all take only ``width``."""
        widths, least = [max(map(len, column)) for column in self._columns], self._word_widths
        while sum(widths) + 2 * (len(widths) - 1) > width:
            widths[max(range(len(widths)), key=lambda i: (widths[i] > least[i], widths[i]))] -= 1
        return widths

    def lines(self) -> list[str]:
        """Return the section as plain text."""
        widths = self.widths(WIDTH)
        growing = [i for i, side in enumerate(self.align) if side == "r"] or [0]
        for _ in range(WIDTH - sum(widths) - 2 * (len(widths) - 1)):
            widths[min(growing, key=widths.__getitem__)] += 1  # so that tables line up

        def padded(row: list[str]) -> list[str]:
            parts = (zip(line, widths, self.align, strict=True) for line in wrapped(row, widths))
            return [
                "  ".join(a.ljust(n) if side == "l" else a.rjust(n) for a, n, side in each).rstrip()
                for each in parts
            ]

        lines = _wrap(self.title, WIDTH) if self.title else []
        lines += [*padded(self.header), "-" * WIDTH] if self.header else []
        for i, row in enumerate(self.rows):
            lines += ["-" * WIDTH] * (i == self.rule) + padded(row)
        return lines

    @property
    def _columns(self) -> list[tuple[str, ...]]:
        return list(zip(*([self.header] if self.header else []), *self.rows, strict=True))

    @property
    def _word_widths(self) -> list[int]:
        words = (" ".join(column).split() for column in self._columns)
        return [min(max(map(len, each), default=0), _LONG_WORD) for each in words]


def wrapped(row: list[str], widths: list[int]) -> list[tuple[str, ...]]:
    """Return the lines that a row takes in columns of these widths."""
    return list(zip_longest(*map(_wrap, row, widths), fillvalue=""))


def _wrap(text: str, width: int) -> list[str]:
    return [text] if len(text) <= width else textwrap.wrap(text, width, break_on_hyphens=False)
