"""Parsing a formula, and finding which names it reads and how."""

import ast
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import formulaic
from formulaic.errors import FormulaicError
from formulaic.parser.types import Factor, Term
from formulaic.utils.code import sanitize_variable_names

from segreg.errors import FormulaError

# Methods of pandas and numpy that read the rows above, and those that read all rows.
_RUNNING = {"diff", "shift", "rolling", "ewm", "expanding", "pct_change", "ffill", "interpolate"}
_RUNNING |= {"cumsum", "cumprod", "cummin", "cummax"}
_POOLING = {"mean", "median", "std", "var", "sum", "min", "max", "quantile", "percentile", "rank"}
_POOLING |= {"nanmean", "nanstd", "average"}


@dataclass(frozen=True)
class Use:
    """One place where a formula reads a name.

    Attributes
    ----------
    term
        The number of the right-hand term, or -1 for the response.
    how
        "category" directly inside ``C()``, "dates" before ``.dt``, else "value".
    lags
        How many periods back it is read; empty under a method such as ``.shift()``.
    """

    name: str
    term: int
    how: str = "value"
    lags: tuple[int, ...] = (0,)


@dataclass(frozen=True, eq=False)
class EntityTerm:
    """A term such as ``C(firm):x``.

    Attributes
    ----------
    rest
        The term without the entity: ``x``, or the intercept for ``C(firm)``.
    has_common
        Whether the formula has ``rest`` as well.
    """

    text: str
    rest: Any
    has_common: bool


@dataclass(frozen=True, eq=False)
class Formula:
    """A two-sided formula.

    Attributes
    ----------
    looks_back
        Whether a row's values depend on other rows, so that time order matters.
    running
        A method that runs down the rows, blind to entities, as ``.shift()`` does.
    pooling
        A method that sums up all rows, as ``.mean()`` does, and would sum up new rows anew.
    by_entity
        The terms in which each entity has a coefficient of its own. ``parsed`` holds them
        without the entity.
    """

    text: str
    parsed: Any
    uses: tuple[Use, ...]
    looks_back: bool
    running: str | None
    pooling: str | None
    by_entity: tuple[EntityTerm, ...] = ()

    @property
    def regressors(self) -> set[str]:
        """The names on the right-hand side."""
        return {use.name for use in self.uses if use.term >= 0}


def read_formula(text: object, columns: Iterable[str]) -> Formula:
    """Parse a formula, in which ``.`` stands for the other ``columns``."""
    if not isinstance(text, str):
        raise FormulaError(f"formula={text!r} must be text such as 'y ~ x1 + x2'.")
    return _parse(text, tuple(columns) if re.search(r"(?<![\w)])\.(?!\w)", text) else ())


@lru_cache(maxsize=256)
def _parse(text: str, columns: tuple[str, ...]) -> Formula:
    if "1" in columns or "`1`" in text:
        raise FormulaError("In a formula, a column called 1 passes for the intercept. Rename it.")
    context = {"__formulaic_variables_available__": list(columns)}
    try:
        parsed: Any = formulaic.Formula.from_spec(text, context=context)
    except (FormulaicError, SyntaxError) as error:
        reason = str(error).splitlines()[0]
        raise FormulaError(
            f"The formula {text!r} cannot be parsed: {reason} "
            "Put names with spaces or symbols in `backticks`."
        ) from error
    sides = [getattr(parsed, side, None) for side in ("lhs", "rhs")]
    if not all(isinstance(side, formulaic.SimpleFormula) and len(side) for side in sides):
        raise FormulaError(
            f"The formula {text!r} needs a response, one ~ and at least one term, "
            "as in 'y ~ x1 + x2' or 'y ~ 1'."
        )
    return _describe(text, parsed)


def factor_name(expression: str) -> str:
    """Return the name inside ``C(name)``, and any other factor as it is."""
    match = re.fullmatch(r"C\(\s*(`[^`]+`|\w+)\s*(,.*)?\)", expression.strip())
    return (match[1] if match else expression).strip().strip("`")


def take_out_entity(formula: Formula, entity: set[str], numeric: set[str]) -> Formula:
    """Take the columns that name the ``entity`` out of the terms that have them all.

    One that is ``numeric`` counts only inside ``C()``. No dummies are then built for them.
    """
    terms, found = [], []
    for term in formula.parsed.rhs:
        named = [f for f in term.factors if factor_name(f.expr) in entity and f.expr not in numeric]
        if {factor_name(factor.expr) for factor in named} == entity:
            others = [factor for factor in term.factors if factor not in named]
            rest = Term(others or [Factor("1", eval_method="literal")])
            found.append(EntityTerm(str(term), rest, rest in list(formula.parsed.rhs)))
        terms.append(found[-1].rest if found and found[-1].text == str(term) else term)
    if not found:
        return formula
    rhs = formulaic.SimpleFormula(list(dict.fromkeys(terms)))
    described = _describe(formula.text, formulaic.Formula(lhs=formula.parsed.lhs, rhs=rhs))
    return replace(described, by_entity=tuple(found))


def _describe(text: str, parsed: Any) -> Formula:
    uses: list[Use] = []
    methods: set[str] = set()
    for number, term in [*((-1, term) for term in parsed.lhs), *enumerate(parsed.rhs)]:
        for factor in term.factors:
            if factor.expr == "Intercept" and "1" in map(str, parsed.rhs):
                raise FormulaError(
                    "The formula has a column called Intercept and an intercept of its own. "
                    "Take the column out, or end the formula with - 1."
                )
            if factor.eval_method.value == "lookup":
                uses.append(Use(factor.expr, number))
            elif factor.eval_method.value == "python":
                reader = _Reader(factor.expr, number)
                uses += reader.uses
                methods |= reader.methods
    running, pooling = (min(methods & kind, default=None) for kind in (_RUNNING, _POOLING))
    looks_back = running is not None or any(use.lags != (0,) for use in uses)
    return Formula(text, parsed, tuple(uses), looks_back, running, pooling)


class _Reader(ast.NodeVisitor):
    """Collects the names and the methods in one Python expression."""

    def __init__(self, expression: str, term: int) -> None:
        self.uses: list[Use] = []
        self.methods: set[str] = set()
        self._term = term
        self._lags: tuple[int, ...] = (0,)
        self._aliases: dict[str, str] = {}
        code = sanitize_variable_names(expression, {}, self._aliases, template="_quoted_{}")
        self.visit(ast.parse(code, mode="eval"))

    def _note(self, name: str, how: str = "value") -> None:
        self.uses.append(Use(self._aliases.get(name, name), self._term, how, self._lags))

    def visit_Name(self, node: ast.Name) -> None:
        self._note(node.id)

    def visit_Attribute(self, node: ast.Attribute) -> None:
        if isinstance(node.value, ast.Name) and node.attr == "dt":
            self._note(node.value.id, "dates")
        else:
            self.visit(node.value)

    def visit_Call(self, node: ast.Call) -> None:
        called = getattr(node.func, "id", getattr(node.func, "attr", ""))
        outer = self._lags
        if not isinstance(node.func, ast.Name):
            if not _is_running(getattr(node.func, "value", None)):  # x.rolling(3).mean()
                self.methods.add(called)
            self._lags = () if called in _RUNNING else outer
            self.visit(node.func)
        elif called in ("lag", "diff"):
            earlier = tuple(lag + _periods(node) for lag in outer)
            self._lags = earlier if called == "lag" else outer + earlier
        arguments = [*node.args, *node.keywords]
        if called == "C" and node.args and isinstance(node.args[0], ast.Name):
            self._note(node.args[0].id, "category")
            del arguments[0]
        elif called == "Q" and node.args and isinstance(node.args[0], ast.Constant):
            self._note(str(node.args[0].value))
        for argument in arguments:
            self.visit(argument)
        self._lags = outer


def _is_running(node: ast.AST | None) -> bool:
    name = getattr(node.func, "attr", "") if isinstance(node, ast.Call) else ""
    return name in ("rolling", "ewm", "expanding")


def _periods(call: ast.Call) -> int:
    """Return the number of periods in a call of ``lag`` or ``diff``."""
    given = [*call.args[1:], *(each.value for each in call.keywords)]
    text = ast.unparse(given[0]) if given else "1"
    if not re.fullmatch(r"-?\d+( \* \d+)*", text):
        raise FormulaError(f"{ast.unparse(call)} needs a whole number of periods, not {text}.")
    return math.prod(map(int, text.split("*")))
