"""Regressions and ordered weighted averages as parts of a user's own linopy model."""

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from segreg.api.model import Bounds
from segreg.api.panels import refuse_effects
from segreg.api.request import Request, state
from segreg.api.statement import Statement
from segreg.data.dataset import Grid
from segreg.data.reading import Data, read_new
from segreg.data.table import row_label
from segreg.errors import DataError, OptionError
from segreg.problem.catalogue import LossSpec, read_rank_weights
from segreg.problem.norms import Ball
from segreg.problem.spells import Recurring
from segreg.results.base import Results
from segreg.solve.options import Options
from segreg.solve.run import Outcome

if TYPE_CHECKING:
    import linopy


class Block:
    """A regression inside a linopy model, as ``add_regression`` returns it.

    Attributes
    ----------
    assign
        As on ``Model``, with the dimension ``<name>_regime``.
    loss
        To be minimised or, unless it is quadratic, bounded above.
    """

    def __init__(self, model: "linopy.Model", statement: Statement, name: str) -> None:
        from segreg.milp.surface import Surface

        refuse_effects(statement.design, "A block")
        k = statement.number("for a block")
        self._statement = statement
        self._surface = surface = Surface(model, statement.design, statement.problem, k, f"{name}_")
        self.loss = surface.loss_unit * surface.formulation.exact_loss
        self.assign = surface.assign

    @property
    def coef(self) -> "linopy.Variable":
        """As on ``Model``, over the dimensions ``<name>_regime`` and ``<name>_term``."""
        return self._surface.planes(implicit=False)

    @property
    def hyperplanes(self) -> "linopy.Variable":
        """In place of ``coef`` under a norm distance."""
        return self._surface.planes(implicit=True)

    @property
    def resid(self) -> "linopy.Variable":
        """Each row's signed residual from its own regime."""
        return self._surface.resid

    def predict(self, new: Data) -> "linopy.LinearExpression":
        """Return what each regime predicts for new rows, as an expression over (rows, regime)."""
        frame = read_new(new, self._statement.design)
        x = self._statement.design.read_x(frame)
        if (missing := np.isnan(x).any(axis=1)).any():
            raise DataError(
                f"Row {row_label(frame.index, int(missing.argmax()))} lacks a value that the "
                "formula needs. Fill it or drop the row."
            )
        return self._surface.predict(frame.index, Grid.of(new, frame.index), x)

    def results(self) -> Results:
        """Check the solved model's fit on all rows and return it, without refitting."""
        from segreg.milp.host import read_host

        statement, surface = self._statement, self._surface
        problem, solution = read_host(surface, statement.problem)
        outcome = Outcome(solution, "milp", surface.model.solver_name, None)
        return statement.results(problem, outcome, Options(), statement.estimator(None, None))


def add_regression(
    m: "linopy.Model",
    data: Data,
    formula: str,
    k: int,
    *,
    loss: str | LossSpec,
    name: str = "regression",
    structure: str | Recurring | None = None,
    distance: str | Ball = "vertical",
    along: Hashable | list[Hashable] = None,
    breaks: Iterable[Any] | None = None,
    min_size: Any = None,
    shared: str | Iterable[str] | None = None,
    weights: Hashable = None,
    group: Hashable | list[Hashable] = None,
    coef_bounds: Bounds | None = None,
    standardize: bool = False,
) -> Block:
    """Add a regression's variables and constraints to ``m``, and leave its objective alone.

    ``name`` starts the names of the block's variables, constraints and dimensions. The other
    arguments are those of ``segreg.fit``. Squares need a solver for mixed-integer quadratic
    programmes, which HiGHS is not.

    Examples
    --------
    >>> import linopy, pandas as pd, segreg
    >>> df = pd.DataFrame({"y": [1.0, 2, 3, 7, 8, 9]}).rename_axis("t")
    >>> m = linopy.Model()
    >>> block = segreg.add_regression(m, df, "y ~ 1", k=2, loss="max", name="level")
    >>> block.coef.dims
    ('level_regime', 'level_term')
    """
    from segreg.milp.formulation import check_model_size
    from segreg.milp.writer import fresh_name

    name = fresh_name(m, name, "regression", "{}_coef", "{}_assign")
    statement = state(
        Request(
            data,
            formula,
            k,
            structure,
            loss,
            distance,
            along,
            breaks,
            min_size,
            1,
            shared,
            weights,
            group,
            coef_bounds,
            standardize,
        )
    )
    problem, n = statement.problem, len(statement.problem.y)
    if problem.loss.limit is not None:
        raise OptionError("A block takes no epsilon. Add the constraint block.loss <= epsilon.")
    summed = all(band.size in (1, n - band.dropped) for band in problem.loss.bands)
    if problem.loss.power != 1 and not (problem.loss.power == 2 and summed):
        raise OptionError(
            f"A block cannot hold the loss {problem.loss.name}, whose power needs cuts between "
            "solves. Use power=1, or segreg.Model."
        )
    check_model_size(problem, statement.number("for a block"))
    return Block(m, statement, name)


def add_owa(
    m: "linopy.Model", expression: Any, weights: ArrayLike, dim: Hashable, name: str | None = None
) -> "linopy.Variable":
    """Return a variable that is at least the ordered weighted sum of an expression along ``dim``.

    Minimise it, or bound it above, and it equals that sum. It keeps the other dimensions.

    Parameters
    ----------
    weights
        One per entry of ``dim``, for the values in ascending order. Weights that never fall
        need no binaries. Others do, and need finite bounds on the expression's variables.

    Examples
    --------
    >>> import linopy, pandas as pd, segreg
    >>> m = linopy.Model()
    >>> cost = m.add_variables(0, 9, [pd.RangeIndex(4, name="site")], name="cost")
    >>> segreg.add_owa(m, cost, [0, 0, 1, 1], "site").name  # the sum of the two largest
    'owa'
    """
    from segreg.milp.owa import write_owa
    from segreg.milp.writer import fresh_name

    name = fresh_name(m, name, "owa", "{}")
    return write_owa(m, expression, read_rank_weights(weights), dim, name)
