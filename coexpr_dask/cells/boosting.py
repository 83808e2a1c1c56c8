"""Gradient boosting of each target on the regulators, after GRNBoost2 (Moerman et al. 2019), on LightGBM.

GRNBoost2 takes hundreds of tiny steps, each among a tenth of the regulators. A histogram library gains nothing from
that, so this takes a few larger steps among all of them, and stops by the same out-of-bag rule.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from coexpr_dask.errors import InputError

LIBRARY_BYTES = 60_000_000
_RATE = 0.15
_WINDOW = 4  # trees, over which the out-of-bag gain must stay positive
_MOST_TREES = 500
_OUT_OF_BAG = 0.1
_BAGS = 32
_LEAF_CELLS = 20
_SETTINGS = {"objective": "none", "learning_rate": _RATE, "max_depth": 3, "num_leaves": 8, "max_bin": 15}
_PLAIN = {"num_threads": 1, "verbose": -1, "force_col_wise": True, "is_enable_sparse": False, "enable_bundle": False}


def library() -> Any:
    try:
        import lightgbm
    except (ImportError, OSError) as error:
        raise InputError(f"Inferring regulators needs LightGBM. Install it: pip install lightgbm ({error})") from None
    return lightgbm


class Boosting:
    """The regulators are binned once, and serve every target."""

    def __init__(self, regulators: NDArray[np.float32], rng: np.random.Generator) -> None:
        n_cells, self._width = regulators.shape
        self._settings = _SETTINGS | _PLAIN | {"min_data_in_leaf": max(1, min(_LEAF_CELLS, n_cells // 5))}
        self._data = library().Dataset(regulators, np.zeros(n_cells), params=self._settings).construct()
        self._usable = np.array([self._data.feature_num_bin(place) > 0 for place in range(self._width)])
        self._left_out = [
            rng.choice(n_cells, max(1, round(_OUT_OF_BAG * n_cells)), replace=False) for _ in range(_BAGS)
        ]
        self._weights = np.ones((_BAGS, n_cells), np.float32)
        np.put_along_axis(self._weights, np.array(self._left_out), 0, axis=1)

    def importances(self, target: NDArray[np.float32], itself: int | None) -> NDArray[np.float64]:
        """Return the share of the target's variance that each regulator explains. One of them may be ``itself``."""
        allowed = np.arange(self._width) != itself
        if not np.ptp(target) or not (self._usable & allowed).any():
            return np.zeros(self._width)
        standard = ((target - target.mean(dtype=float)) / target.std(dtype=float)).astype(np.float32)
        barred = {} if itself is None else {"feature_contri": allowed.astype(float).tolist()}
        booster = library().Booster(self._settings | barred, self._data)
        losses: list[tuple[float, float]] = []  # out of the last bag, after its tree; out of the next, before

        def gradients(fitted: NDArray[np.float64], _: Any) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
            residuals, bag = fitted.astype(np.float32) - standard, len(losses) % _BAGS
            after, before = residuals[self._left_out[bag - 1]], residuals[self._left_out[bag]]
            losses.append((float(after @ after), float(before @ before)))
            return residuals * self._weights[bag], self._weights[bag]

        while len(losses) < _MOST_TREES and not booster.update(fobj=gradients):
            recent = losses[-_WINDOW - 1 :]
            if len(recent) > _WINDOW and sum(one[1] for one in recent[:-1]) < sum(one[0] for one in recent[1:]):
                break
        return booster.feature_importance("gain") * _RATE * (2 - _RATE) / self._weights[0].sum()
