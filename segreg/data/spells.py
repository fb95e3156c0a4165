"""From ``Recurring`` and ``min_size``, in the user's terms, to the spells that are allowed."""

from dataclasses import replace

from segreg.data.design import Design
from segreg.data.segments import (
    MinSize,
    check_capacity,
    free_segments,
    read_segment_size,
)
from segreg.errors import OptionError
from segreg.problem.spells import Recurring, Spells


def read_spells(
    recurring: Recurring, design: Design, k: int, min_size: object, breaks: object
) -> tuple[Spells, MinSize]:
    """Return the structure of ``k`` recurring regimes, and the least that a spell must hold."""
    n, q = design.x.shape
    if breaks is not None:
        raise OptionError(
            "Recurring searches for its own breaks. Leave breaks out, or use structure='segments'."
        )
    if k > recurring.max_breaks + 1:
        raise OptionError(
            f"k={k} regimes need {k - 1} breaks, but max_breaks={recurring.max_breaks}. Use "
            f"Recurring({k - 1}) or more, or k<={recurring.max_breaks + 1}."
        )
    if n < q:
        raise OptionError(f"The formula has {q} coefficients, but there are only {n} rows.")
    size = read_segment_size(min_size, design, None, known=False)
    # A regime pools its spells, so one spell need not determine all its coefficients.
    segments = free_segments(replace(design, x=design.x[:, :1]), size)
    check_capacity(segments, k, size, q)
    return Spells(segments, segments.capacity(recurring.max_breaks + 1) if k > 1 else 1), size
