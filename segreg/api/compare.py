"""``compare``: several fits in one table."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from segreg.errors import OptionError
from segreg.results.base import Results

if TYPE_CHECKING:
    from segreg.report.document import Document


def compare(fits: Iterable[Results] | Mapping[str, Results], *, stars: bool = True) -> "Document":
    """Return a table with a column for each regime of each fit, in the formats of a summary.

    Parameters
    ----------
    fits
        A list, or a dict whose keys head the columns.
    stars
        Whether to mark small p-values.

    Examples
    --------
    >>> import segreg
    >>> from statsmodels.datasets import nile
    >>> fits = [segreg.fit(nile.load_pandas().data, "volume ~ 1", k, along="year") for k in (1, 2)]
    >>> print(segreg.compare(fits).as_csv().splitlines()[3])
    Intercept,919.35***,1097.8***,849.97***
    """
    from segreg.report.columns import side_by_side

    if isinstance(fits, Mapping):
        named = dict(fits)
    else:
        listed = fits if isinstance(fits, Iterable) else []
        named = {f"({number})": each for number, each in enumerate(listed, 1)}
    if not named or not all(isinstance(each, Results) for each in named.values()):
        raise OptionError("compare takes a list or a dict of the results of segreg.fit.")
    columns = [each._columns(str(name)) for name, each in named.items()]
    about = defaultdict(list)
    for name, each in named.items():
        for note in each._table_notes():
            about[note].append(str(name))
    notes = [f"{', '.join(names)}: {note}" for note, names in about.items()]
    return side_by_side("Comparison of Fits", columns, notes, stars=stars)
