"""Text and tables as LaTeX that needs only booktabs."""

import re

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
        "−": "$-$",
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "`": r"\textasciigrave{}",
        '"': r'\texttt{"}',
    }
)
_NUMBER = re.compile(r"(-?)([\d.]+(?:e[+-]\d+)?)(\**)")
_ROWS_ON_A_PAGE = 40


def escape(text: str) -> str:
    """Return LaTeX that prints the text as it is, with no ligature made of dashes or quotes."""
    return re.sub(r"([-',])(?=\1)", r"\1{}", " ".join(text.split()).translate(_ESCAPES))


def tabulars(
    rows: list[list[str]],
    align: str,
    header: list[str] | None,
    title: str | None,
    rule: int | None,
    *,
    wide: bool,
) -> list[str]:
    """Return a table in parts that each fit a page. A ``wide`` one is stretched to the margins."""
    lines = [r"\midrule " * (i == rule) + _row(row) for i, row in enumerate(rows)]
    kind, width = ("tabular*", r"{\linewidth}") if wide else ("tabular", "")
    spacing = r"\extracolsep{\fill}" if wide else ""
    top = [rf"\begin{{{kind}}}{width}{{@{{{spacing}}}{align}@{{}}}}"]
    if title:
        top.insert(0, rf"\parbox{{\linewidth}}{{\strut {escape(title)}}}\par\nopagebreak")
    top += [r"\toprule", *([_row(header), r"\midrule"] if header else [])]
    return [
        "\n".join([*top, *lines[i : i + _ROWS_ON_A_PAGE], r"\bottomrule", rf"\end{{{kind}}}"])
        for i in range(0, len(lines), _ROWS_ON_A_PAGE)
    ]


def _row(cells: list[str]) -> str:
    return " & ".join(map(_cell, cells)) + r" \\"


def _cell(text: str) -> str:
    """Return a cell, in which a number gets a true minus sign and raised stars."""
    if (number := _NUMBER.fullmatch(text)) is None:
        return escape(text)
    minus, digits, stars = number.groups()
    return "$-$" * bool(minus) + digits + f"$^{{{stars}}}$" * bool(stars)
