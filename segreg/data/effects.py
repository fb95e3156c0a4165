"""From a formula's entity terms and ``shared`` to the effects of a panel."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from segreg.data.design import Design
from segreg.data.formula import EntityTerm, factor_name
from segreg.data.limits import read_shared
from segreg.errors import FormulaError, OptionError
from segreg.kernels.arrays import Bools
from segreg.problem.effects import Effects


def read_effects(design: Design, shared: object) -> tuple[Design, Effects | None]:
    """Return the effects that the formula has, if any, and a design whose scaling keeps them."""
    terms, slices = design.encoder.formula.by_entity, design.encoder.spec.rhs.term_slices
    if not terms or design.groups is None:
        return design, None
    _check_categories(design)
    listed = [] if shared is None else [shared] if isinstance(shared, str) else shared
    if not isinstance(listed, Iterable):
        raise OptionError(f"shared={shared!r} must be a list of terms.")
    listed, spellings = list(listed), {_factors(term.text) for term in terms}
    common = read_shared(design, [name for name in listed if _factors(name) not in spellings])
    own, fixed = np.zeros((2, len(common)), bool)
    for term in terms:
        columns = slices[term.rest]
        own[columns] = True
        if _factors(term.text) in map(_factors, listed):
            fixed[columns] = True
            common[columns] |= not term.has_common
        elif common[columns].any():
            raise OptionError(
                f"shared has {design.encoder.terms[columns][0]!r}, but {term.text} lets it change "
                f"in every entity. Add {term.text!r} to shared."
            )
    effects = Effects(design.groups.codes, own, fixed, common)
    return _uncentred(design, ~_may_shift(effects, design.scaling.constant)), effects


def _factors(term: object) -> frozenset[str]:
    return frozenset(factor_name(part).replace(" ", "") for part in str(term).split(":"))


def _check_categories(design: Design) -> None:
    """Refuse entity-specific dummies whose reference category the entities would have to share."""
    spec, terms = design.encoder.spec.rhs, design.encoder.formula.by_entity

    def parts(term: EntityTerm) -> set[str]:
        return {factor.expr for factor in term.rest.factors} - {"1"}

    for term in terms:
        for name in parts(term):
            reduced = any("[T." in each for each in spec.column_names[spec.term_slices[term.rest]])
            lower = parts(term) - {name}
            if (
                reduced
                and "categories" in spec.encoder_state[name][1]
                and lower not in map(parts, terms)
            ):
                raise FormulaError(
                    f"{term.text} needs the same term without {name} as well. Write * in place "
                    f"of the : next to {name}."
                )


def _may_shift(effects: Effects, constant: Bools) -> Bools:
    """Return the columns whose origin the constant can take up, in every entity and regime."""
    own, fixed, shared = effects.own, effects.fixed, effects.shared
    alike = own[constant].all() & (fixed[constant, None] == fixed).all(axis=0)
    return (~own | alike) & (shared | ~shared[constant].any())


def _uncentred(design: Design, columns: Bools) -> Design:
    scaling = design.scaling
    shift = np.where(columns, scaling.x_origin, 0.0)
    if not shift.any():
        return design
    x = design.x + shift / scaling.x_scale
    size = np.where(shift != 0, np.abs(x).max(axis=0), 1.0)
    moved = replace(
        scaling,
        x_origin=scaling.x_origin - shift,
        x_scale=scaling.x_scale * size,
        flat=scaling.flat & ~columns,
    )
    return replace(design, x=x / size, scaling=moved)
