"""Text and tables as LaTeX that needs only booktabs."""

import re

from segreg.report.section import PAGE_WIDTH, Section, wrapped

_GREEK = dict(
    zip(
        "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ",
        """alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma
        tau upsilon varphi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi
        Omega""".split(),  # noqa: SIM905
        strict=True,
    )
)
_SYMBOLS = {"~": "sim", "∆": "Delta", "≤": "leq", "≥": "geq", "≈": "approx", "∞": "infty"}
_ESCAPES = str.maketrans(
    {
        **{char: "\\" + char for char in "#$%&_{}"},
        **{char: f"${char}$" for char in "<>|"},
        **{char: "{" + char + "}" for char in "[]*"},  # these could pass for options of \\
        **{char: f"$\\{name}$" for char, name in (_GREEK | _SYMBOLS).items()},
        **{char: f"$_{digit}$" for digit, char in enumerate("₀₁₂₃₄₅₆₇₈₉")},
        **{char: f"$^{digit}$" for digit, char in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")},
        "−": "$-$",
        "′": "$'$",
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "`": r"\textasciigrave{}",
        '"': r'\texttt{"}',
    }
)
_NUMBER = re.compile(r"(-?)([\d.]+(?:e[+-]\d+)?)(\**)")
_LINES_ON_A_PAGE = 40


def escape(text: str) -> str:
    """Return LaTeX that prints the text as it is, with no ligature made of dashes or quotes."""
    return re.sub(r"([-',])(?=\1)", r"\1{}", " ".join(text.split()).translate(_ESCAPES))


def tabulars(section: Section, *, wide: bool) -> list[str]:
    """Return a table in parts that each fit a page. A ``wide`` one is stretched to the margins."""
    widths = section.widths(PAGE_WIDTH)

    def lines(row: list[str]) -> list[str]:
        return [" & ".join(map(_cell, line)) + r" \\" for line in wrapped(row, widths)]

    kind, width = ("tabular*", r"{\linewidth}") if wide else ("tabular", "")
    spacing = r"\extracolsep{\fill}" if wide else ""
    top = [rf"\begin{{{kind}}}{width}{{@{{{spacing}}}{section.align}@{{}}}}", r"\toprule"]
    if section.title:
        top.insert(0, rf"\parbox{{\linewidth}}{{\strut {escape(section.title)}}}\par\nopagebreak")
    if section.header:
        top += [*lines(section.header), r"\midrule"]
    pages: list[list[str]] = [[]]
    for i, row in enumerate(section.rows):
        if len(pages[-1]) >= _LINES_ON_A_PAGE and row[0]:  # a row with no name belongs to the last
            pages.append([])
        pages[-1] += [r"\midrule"] * (i == section.rule) + lines(row)
    return ["\n".join([*top, *page, r"\bottomrule", rf"\end{{{kind}}}"]) for page in pages]


def _cell(text: str) -> str:
    """Return a cell, in which a number gets a true minus sign and raised stars."""
    if (number := _NUMBER.fullmatch(text)) is None:
        return escape(text)
    minus, digits, stars = number.groups()
    return "$-$" * bool(minus) + digits + f"$^{{{stars}}}$" * bool(stars)
