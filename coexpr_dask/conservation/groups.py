"""Groups of pairs that are connected through shared genes."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray


def connected_groups(
    left: pd.Series, right: pd.Series, left_species: Any = 0, right_species: Any = 1
) -> NDArray[np.intp]:
    """Number each pair's group. Species are told apart by number, since two may use the same ids."""
    from scipy.sparse import coo_array, csgraph

    codes, ids = pd.factorize(pd.concat([left, right]))
    ends = codes[: len(left)] + len(ids) * left_species, codes[len(left) :] + len(ids) * right_species
    size = max(end.max() for end in ends) + 1
    graph = coo_array((np.ones(len(left), bool), ends), (size, size))
    return csgraph.connected_components(graph, directed=False)[1][ends[0]]
