"""``Model``: a problem stated in the user's terms, and open for editing."""

from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from segreg.api.panels import refuse_effects
from segreg.api.request import Request, state
from segreg.api.searching import search
from segreg.data.reading import Data
from segreg.errors import OptionError
from segreg.problem.catalogue import LossSpec
from segreg.problem.norms import Ball
from segreg.problem.spells import Recurring
from segreg.results.base import Results
from segreg.solve.options import Options

if TYPE_CHECKING:
    import linopy

    from segreg.milp.surface import Surface

Bounds = Mapping[str, tuple[float | None, float | None]]


class Model:
    """A regression with regimes, to which any linopy constraint can be added.

    It takes the arguments of ``segreg.fit`` that state the problem, and its ``fit`` method
    takes those that steer the search and the inference. docs/linopy.md is the guide.

    Examples
    --------
    >>> import segreg
    >>> from statsmodels.datasets import nile
    >>> model = segreg.Model(nile.load_pandas().data, "volume ~ 1", k=2, along="year")
    >>> _ = model.add_constraints(model.coef.sel(term="Intercept") <= 1000)
    >>> model.fit().params.round().tolist()
    [1000.0, 850.0]
    """

    def __init__(
        self,
        data: Data,
        formula: str | None = None,
        k: int | str = "auto",
        *,
        structure: str | Recurring | None = None,
        loss: str | LossSpec = "squares",
        distance: str | Ball = "vertical",
        along: Hashable | list[Hashable] = None,
        breaks: Iterable[Any] | None = None,
        min_size: Any = None,
        max_k: int = 10,
        shared: str | Iterable[str] | None = None,
        weights: Hashable = None,
        group: Hashable | list[Hashable] = None,
        coef_bounds: Bounds | None = None,
        standardize: bool = False,
    ) -> None:
        self._statement = state(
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
                max_k,
                shared,
                weights,
                group,
                coef_bounds,
                standardize,
            )
        )

    @cached_property
    def _surface(self) -> "Surface":
        import linopy

        from segreg.milp.surface import Surface

        statement = self._statement
        refuse_effects(statement.design, "A model that is edited")
        k = statement.number("for a model that is edited")
        return Surface(linopy.Model(), statement.design, statement.problem, k, "")

    @property
    def coef(self) -> "linopy.Variable":
        """The coefficients over (regime, term), in the user's units."""
        return self._surface.planes(implicit=False)

    @property
    def hyperplanes(self) -> "linopy.Variable":
        """In place of ``coef`` under a norm distance: the planes, as the results give them."""
        return self._surface.planes(implicit=True)

    @property
    def assign(self) -> "linopy.Variable":
        """Binaries over (rows, regime). Rows are the fitted ones, under the input's labels."""
        return self._surface.assign

    @property
    def resid(self) -> "linopy.Variable":
        """Each row's signed residual from its own regime. This builds the full formulation."""
        self.linopy  # noqa: B018
        return self._surface.resid

    @property
    def loss(self) -> "linopy.LinearExpression":
        """The loss, to be minimised or bounded above. This builds the full formulation."""
        self.linopy  # noqa: B018
        return self._surface.loss_unit * self._surface.formulation.loss

    @cached_property
    def linopy(self) -> "linopy.Model":
        """The full formulation, with the loss as its objective. Every edit to it is honoured."""
        self._surface.formulation.minimise(self._surface.loss_unit)
        return self._surface.model

    def add_constraints(self, *args: Any, **kwargs: Any) -> Any:
        """Add constraints, with the arguments of ``linopy.Model.add_constraints``."""
        model = self._surface.model
        if any(getattr(each, "model", model) is not model for each in (*args, *kwargs.values())):
            raise OptionError("That constraint is on another model's variables. Use this one's.")
        return model.add_constraints(*args, **kwargs)

    def add_variables(self, *args: Any, **kwargs: Any) -> Any:
        """Add variables, with the arguments of ``linopy.Model.add_variables``."""
        return self._surface.model.add_variables(*args, **kwargs)

    def fit(
        self,
        *,
        method: str = "auto",
        solver: str | None = None,
        solver_options: Mapping[str, Any] | None = None,
        time_limit: float | None = None,
        gap: float | None = None,
        seed: int = 0,
        threads: int | None = None,
        progress: bool | None = None,
        cov_type: str | None = None,
        cov_kwds: Mapping[str, Any] | None = None,
    ) -> Results:
        """Search for the best fit, and give the model's variables their ``solution``.

        ``segreg.fit`` describes the arguments.
        """
        statement, surface = self._statement, vars(self).get("_surface")
        unit = statement.design.outer_loss(1, statement.problem.loss.power)
        options = Options(
            method, solver, solver_options, time_limit, gap, seed, threads, progress, unit
        )
        estimator = statement.estimator(cov_type, cov_kwds)
        problem = statement.problem if surface is None else surface.edited()
        problem, outcome, choice = search(statement, problem, options)
        if surface is not None:
            surface.publish(outcome.solution.claim, optimal=outcome.solution.status != "feasible")
        return statement.results(problem, outcome, options, estimator, choice)
