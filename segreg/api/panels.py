"""What entity effects add to a statement, and what they do not go with."""

from dataclasses import fields

from segreg.data.design import Design
from segreg.errors import OptionError
from segreg.problem.effects import Effects, EffectsProblem
from segreg.problem.problem import Problem
from segreg.problem.structures import Segments


def refuse_effects(design: Design, what: str) -> None:
    """Refuse ``what`` if the formula has entity effects."""
    if terms := design.encoder.formula.by_entity:
        raise OptionError(
            f"{what} cannot go with {terms[0].text}, since entity effects are absorbed only in "
            "least-squares segments. Take that term out, or leave out group= to fit it as dummies."
        )


def with_effects(
    problem: Problem, design: Design, effects: Effects, k: int | str, bounds: object
) -> Problem:
    """Return the problem with entity effects, if they go with the rest of it."""
    if not problem.loss.is_squares:
        refuse_effects(design, f"The loss {problem.loss.name}")
    if type(problem.structure) is not Segments:
        refuse_effects(design, "This structure")
    if bounds:
        refuse_effects(design, "coef_bounds")
    if k == "sequential":
        raise OptionError("k='sequential' has no valid tests with entity effects. Use k='auto'.")
    if effects.shared.all() and k != 1:
        raise OptionError("shared has every term, which leaves the regimes nothing to differ in.")
    return EffectsProblem(
        *(getattr(problem, each.name) for each in fields(problem)), effects=effects
    )
