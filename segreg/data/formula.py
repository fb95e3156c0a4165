"""Parsing a formula, and finding which names it reads and how."""

import ast
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import formulaic
from formulaic.errors import FormulaicError
from formulaic.utils.code import sanitize_variable_names

from segreg.errors import FormulaError

_LOOK_BACK = {"lag", "diff", "shift", "rolling", "ewm", "expanding", "pct_change"}


@dataclass(frozen=True)
class Use:
    """One place where a formula reads a name.

    Attributes
    ----------
    term
        The number of the right-hand term, or -1 for the response.
    how
        "category" directly inside ``C()``, "dates" before ``.dt``, else "value".
    lagged
        Whether only earlier rows are read.
    """

    name: str
    term: int
    how: str = "value"
    lagged: bool = False


@dataclass(frozen=True, eq=False)
class Formula:
    """A two-sided formula.

    Attributes
    ----------
    looks_back
        Whether a row's values depend on other rows, so that time order matters.
    """

    text: str
    parsed: Any
    uses: tuple[Use, ...]
    looks_back: bool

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
    uses: list[Use] = []
    calls: set[str] = set()
    for number, term in [*((-1, term) for term in parsed.lhs), *enumerate(parsed.rhs)]:
        for factor in term.factors:
            if factor.eval_method.value == "lookup":
                uses.append(Use(factor.expr, number))
            elif factor.eval_method.value == "python":
                reader = _Reader(factor.expr, number)
                uses += reader.uses
                calls |= reader.calls
    return Formula(text, parsed, tuple(uses), bool(calls & _LOOK_BACK))


class _Reader(ast.NodeVisitor):
    """Collects the names and the calls in one Python expression."""

    def __init__(self, expression: str, term: int) -> None:
        self.uses: list[Use] = []
        self.calls: set[str] = set()
        self._term, self._lagged = term, False
        self._aliases: dict[str, str] = {}
        self.visit(ast.parse(sanitize_variable_names(expression, {}, self._aliases), mode="eval"))

    def _note(self, name: str, how: str = "value") -> None:
        self.uses.append(Use(self._aliases.get(name, name), self._term, how, self._lagged))

    def visit_Name(self, node: ast.Name) -> None:
        self._note(node.id)

    def visit_Attribute(self, node: ast.Attribute) -> None:
        if isinstance(node.value, ast.Name) and node.attr == "dt":
            self._note(node.value.id, "dates")
        else:
            self.visit(node.value)

    def visit_Call(self, node: ast.Call) -> None:
        called = getattr(node.func, "id", getattr(node.func, "attr", ""))
        self.calls.add(called)
        if not isinstance(node.func, ast.Name):
            self.visit(node.func)
        arguments = [*node.args, *node.keywords]
        if called == "C" and node.args and isinstance(node.args[0], ast.Name):
            self._note(node.args[0].id, "category")
            del arguments[0]
        elif called == "Q" and node.args and isinstance(node.args[0], ast.Constant):
            self._note(str(node.args[0].value))
        outer, self._lagged = self._lagged, self._lagged or called == "lag"
        for argument in arguments:
            self.visit(argument)
        self._lagged = outer
