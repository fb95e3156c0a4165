"""A dual simplex method for few variables and many rows: the least t with ``rows @ v >= rhs``.

The last of the d variables is t. The first d rows are the identity: the last of them says
t >= 0, and the others are placeholders that hold a variable still until a real row moves it.

A *tableau* has d + 3 rows. Row j < d is the direction that loosens basic row j alone, and
its last entry is that row's multiplier. Then come the point, the prices and the basic rows'
numbers. Prices are the multipliers with a tiny offset, so that no pivot is ever degenerate.
"""

from segreg.kernels.arrays import Floats
from segreg.kernels.jit import kernel, step

POINT, BASIS = -3, -1
OPTIMAL, INFEASIBLE, UNFINISHED = 0, 1, 2
_SMALLEST_PIVOT = 1e-9


@step
def reset(tableau: Floats) -> None:
    """Start from the identity rows, at the origin."""
    size = tableau.shape[1]
    for j in range(size):
        for i in range(size + 2):
            tableau[i, j] = 1.0 if i == j else 0.0
        tableau[size + 2, j] = j
    tableau[size + 1, size - 1] = 1.0


@step
def leaving(tableau: Floats, row: Floats, rates: Floats) -> int:
    """Return the basic row that ``row`` would replace, or -1; ``rates`` gets its expansion."""
    size = len(row)
    free, largest = -1, _SMALLEST_PIVOT
    cheapest, ratio = -1, 1e300
    for j in range(size):
        rate = 0.0
        for i in range(size):
            rate += tableau[j, i] * row[i]
        rates[j] = rate
        if tableau[size + 2, j] < size - 1:
            if abs(rate) > largest:
                free, largest = j, abs(rate)
        elif rate > _SMALLEST_PIVOT and tableau[size + 1, j] < ratio * rate:
            cheapest, ratio = j, tableau[size + 1, j] / rate
    return free if free >= 0 else cheapest


@step
def pivot(tableau: Floats, slot: int, rates: Floats, violation: float, number: int) -> None:
    """Put row ``number`` in place of the basic row in ``slot``, and move the point onto it."""
    size = tableau.shape[1]
    inverse = 1.0 / rates[slot]
    placeholder = tableau[size + 2, slot] < size - 1
    price = 0.0 if placeholder else tableau[size + 1, slot] * inverse
    for i in range(size):
        tableau[slot, i] *= inverse
        tableau[size, i] += violation * tableau[slot, i]
    for j in range(size):
        if j != slot:
            for i in range(size):
                tableau[j, i] -= rates[j] * tableau[slot, i]
            tableau[size + 1, j] = max(tableau[size + 1, j] - price * rates[j], 0.0)
    tableau[size + 1, slot] = 1e-10 * (1 + number * 0.618034 % 1) if placeholder else price
    tableau[size + 2, slot] = number


@kernel
def minimise(
    rows: Floats, rhs: Floats, tableau: Floats, rates: Floats, limit: int
) -> tuple[int, int]:
    """Pivot on the most violated row at most ``limit`` times; return the state and the count."""
    size = tableau.shape[1]
    point = tableau[size]
    for count in range(limit):
        worst, violation = -1, 1e-11 * point[size - 1] + 1e-13
        for number in range(size - 1, len(rows)):
            shortfall = rhs[number]
            for i in range(size):
                shortfall -= rows[number, i] * point[i]
            if shortfall > violation:
                worst, violation = number, shortfall
        for j in range(size):
            if tableau[size + 2, j] == worst:  # only rounding violates a basic row
                worst = -1
        if worst < 0:
            return OPTIMAL, count
        slot = leaving(tableau, rows[worst], rates)
        if slot < 0:
            return INFEASIBLE, count
        pivot(tableau, slot, rates, violation, worst)
    return UNFINISHED, limit
