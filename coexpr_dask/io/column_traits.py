"""How each column of numbers compares with its fellows, in its kind of numbers, its range and its likeness to them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from coexpr_dask.io.column_names import named_unlike_the_rest, plain_words

Values = NDArray[np.float64]
Flags = NDArray[np.bool_]
LARGEST_LOG = 30


class ColumnTraits:
    """What is seen of each column: its kind of numbers, its level and range, and its likeness to the others."""

    def __init__(self, values: Values) -> None:
        self.values, self.n = values, np.maximum((~np.isnan(values)).sum(axis=0), 1)
        self.rising = np.sort(values, axis=0)
        self.low, self.high = self._quantile(self.rising, 0.1), self._quantile(self.rising, 0.9)
        self.largest = self._quantile(self.rising, 1)
        self.zeros, self.negative = (values == 0).sum(axis=0) / self.n, (values < 0).sum(axis=0) / self.n
        # A stray fraction among counts is left to the check of the scale, which names the cell.
        self.whole = (np.abs(np.rint(values) - values) > 0).sum(axis=0) <= 0.01 * self.n * (1 - self.zeros)
        sizes = np.sort(np.abs(values), axis=0)
        self.level, middle = (self._quantile(sizes, self.zeros + share * (1 - self.zeros)) for share in (0.9, 0.5))
        self.is_log = (self._quantile(sizes, 1) < LARGEST_LOG) & ~self.whole
        self.tail = np.log(self._quantile(sizes, 1 - 0.05 * (1 - self.zeros)) / middle)  # long if linear, short in logs
        logs = np.arcsinh(4 * values / np.where(middle > 0, middle, self.level))
        logs = np.nan_to_num(logs - np.nansum(logs, axis=0) / self.n)
        self.unit = np.nan_to_num(logs / np.linalg.norm(logs, axis=0))
        self.r, self.typical = self._likeness(np.ones(len(self.n), bool))
        # Logs of many weak genes are negative too, but go together.
        self.around_zero = (max(np.median(self.negative), np.mean(self.negative)) > 0.2) & (self.typical < 0.7)
        self.centred = self.around_zero & (np.mean(self.is_log) > 0.5)
        self.sparse = (self.zeros >= 0.5) & (self.negative == 0)  # as a shallow library or a cell is
        self.full = ~self.sparse & (self.negative < 0.4)

    def counters(self, n_rows: int) -> dict[int, str]:
        steps, span = np.diff(self.rising, axis=0), self.largest - self.rising[0]
        complete = self.n == len(self.values)
        counts = self.whole & ~(steps == 0).any(axis=0) & (span < 1.1 * n_rows) & complete
        found = {"it numbers or ranks the rows": counts, "it is constant": complete & (span == 0)}
        return _reasons({why: flags for why, flags in found.items() if flags.mean() < 0.5})

    def strangers(self) -> dict[int, str]:
        """Return the columns that hold another kind of number than the samples, and do not go with them either."""
        fellows = self._core()
        r, typical = self._likeness(fellows)
        unlike = self._unlike(fellows)
        if typical > 0.4:
            certain = (r < np.minimum(0.5 * typical, np.maximum(0.25, 2.5 / np.sqrt(self.n)))) & np.any(unlike, axis=0)
        else:  # the samples themselves are unrelated, as when genes are centred
            certain = np.sum(unlike, axis=0) > 1
        return _reasons({"its values are of another kind": certain & ~self.sparse})

    def like_positions(self, fellows: Flags) -> Flags:
        """Flag the whole numbers that do not go with these fellows, or lie far above them."""
        r, typical = self._likeness(fellows)
        return self.whole & ((r < 0.5 * typical) | (self.level > 30 * self.level[fellows].max()))

    def like_replicates(self, fellows: Flags) -> Flags:
        """Flag the columns that lie about as far from these fellows as another sample would.

        A group's estimate is nearer, having less noise, or else farther, being in other units. Counts are no estimates.
        """
        distance, usual = 1 - (self.unit.T @ self.unit[:, fellows]).max(axis=1), self.usual_distance(fellows)
        in_range = self.whole | (distance < max(0.04, 2.5 * usual))
        return np.asarray((self.whole == self.whole[fellows].all()) & (distance > 0.6 * usual) & in_range)

    def like_results(self) -> Flags:
        """Flag the columns that could be a test's results, as fractions that are signed or come near 0."""
        return ~self.whole & (self.low < 0.2 * self.high)

    def doubts(self, names: Sequence[str]) -> dict[int, str]:
        """Return the columns that may be annotations, or very odd samples."""
        r, typical = self.r, self.typical
        signed, fractions, level = self._unlike(np.ones(len(r), bool))
        # A library that goes with its fellows may be deeper or shallower than they are.
        ratio = self.level / np.median(self.level)
        level &= (r < 0.6 * typical) | (typical <= 0.4) | (ratio > 100) | self.is_log
        found = {
            "negative values": signed,
            "whole numbers among fractions, or the reverse": fractions,
            "from 0 to 1, like p-values": self.centred & (self.rising[0] >= 0) & (self.largest <= 1),
            "far higher or lower than the others": level,
            "unrelated to the others": self._unrelated(named_unlike_the_rest(names)),
            "never negative, as the others are": self._never_negative(),
        }
        # Several that are odd in one way, and go together, are another tissue or another study.
        suspects = np.flatnonzero(np.any(list(found.values()), axis=0) & ~self.sparse)[:500]
        alone = np.zeros(len(r), bool)
        alone[suspects] = (self.unit[:, suspects].T @ self.unit > 0.6)[:, suspects].sum(axis=1) < 3
        alone[suspects] |= (level | signed)[suspects] & (typical > 0.4)
        found = {why: flags & alone for why, flags in found.items()}
        if len(r) > 5 and typical > 0.4 and np.median(self.zeros) < 0.3:
            found["as smooth as an average"] = 1 - r < 0.08 * (1 - np.quantile(r, 0.75))
        found["logs beside linear values"] = self._on_the_rarer_scale()
        if not self.centred and self.full.sum() >= 4:
            found["its values have a ceiling"] = self._capped()
            found["in other units"] = self._in_other_units()
        return _reasons(found)

    def _unrelated(self, odd_name: Flags) -> Flags:
        """Flag the columns that go with no other, beyond what another tissue would."""
        r, typical = self.r, self.typical
        wide = self.centred & (typical <= 0.4) & (self.level > 2.5 * np.quantile(self.level, 0.7))
        wide &= odd_name  # a centred sample is as wide as it is far from the average one
        apart = np.flatnonzero(wide | (r < 0.7 * typical) & (typical > 0.4) & (self.zeros < 0.25))[:500]
        nearest = np.ones(len(r))  # the correlation with the most similar column
        likeness = self.unit[:, apart].T @ self.unit
        nearest[apart] = np.sort(np.abs(likeness) if self.centred else likeness, axis=1)[:, -2]
        in_logs = np.mean(self.is_log) > 0.5
        width = self.high - self.low if in_logs else np.log((self.high + 1) / (np.abs(self.low) + 1))
        narrow = (nearest < 0.55) & (width < 0.6 * np.median(width)) & ~wide
        # Another tissue may have little in common with the rest, but its values spread as theirs do.
        telling = (np.quantile(r, 0.75) > 0.7) & (self.n > 150)
        limit = np.select([telling & (r < 0.15), telling & self._spread_otherwise()], [0.6, 0.42], 0.25)
        lone = nearest < np.maximum(limit, np.minimum(3.2 / np.sqrt(self.n), 0.42))
        # Over few rows, the least of many correlations is low by chance.
        gap = (np.arctanh(min(typical, 0.99)) - np.arctanh(r.clip(-0.99, 0.99))) * np.sqrt(self.n)
        beyond_chance = odd_name | (gap > 3 + np.sqrt(2 * np.log(len(r))))
        return np.asarray((narrow | lone & (wide | (r < np.quantile(r, 0.25) - 0.15))) & beyond_chance)

    def _never_negative(self) -> Flags:
        """Flag the columns that lack the others' negative values, and are not just shifted by a deeper library."""
        r, typical, width = self.r, self.typical, self.high - self.low
        enough = np.maximum(np.where(r < 0.4 * typical, 0.03, 0.08), 10 / len(self.values))
        shifted = self.around_zero & (self.low > 0.25 * width)
        unlike = (r < 0.7 * typical) | self._spread_otherwise()
        return np.asarray((self.negative == 0) & (np.median(self.negative) > enough) & unlike & ~shifted)

    def _spread_otherwise(self) -> Flags:
        return np.asarray(np.abs(np.log(self.tail / np.median(self.tail))) > 0.45)

    def _on_the_rarer_scale(self) -> Flags:
        """Where some columns are plainly linear and some plainly logs, flag the fewer."""
        by_size = self.high > 10 * LARGEST_LOG, self.is_log & ~self.sparse
        long, short = (self.tail > 1.8) & (self.largest > LARGEST_LOG), (self.tail < 0.9) & self.is_log
        comparable = self.full & (self.full.sum() >= 4) & ~self.centred
        for linear, logs in (by_size, (long & comparable, short & comparable)):
            if linear.any() and logs.any():
                return np.asarray(logs if logs.sum() < linear.sum() else linear)
        return np.zeros(len(self.n), bool)

    def _capped(self) -> Flags:
        """Flag small whole numbers that often reach their largest, as a number of samples does."""
        at_top = (self.values == self.largest).mean(axis=0)
        return np.asarray(self.full & self.whole & (at_top > 0.2) & (3 * self.largest < np.median(self.largest)))

    def _in_other_units(self) -> Flags:
        """Normalised samples of any tissue lie at much the same level. Flag the few that do not."""
        sizes = np.log([self.level, np.nansum(np.abs(self.values), axis=0)])
        times = np.exp(np.abs(sizes - np.median(sizes, axis=1, keepdims=True)).min(axis=0))
        far = self.full & (times > 3)
        normalised = self.typical > 0.4 and not self.whole.any() and not self.is_log.all()
        if not (normalised and 0 < far.mean() < 0.45):
            return np.zeros(len(self.n), bool)
        # A deeper library is as like the others as they are like each other.
        likeness = np.sort(self.unit[:, far].T @ self.unit[:, ~far], axis=1)[:, -1]
        unlike, very_far = 1 - likeness > 1.5 * self.usual_distance(~far), times[far] > 15
        one_level = np.ptp(sizes[:, ~far], axis=1).min() < np.log(3)
        far[far] = unlike | very_far if one_level else unlike & very_far
        return np.asarray(far)

    def usual_distance(self, fellows: Flags) -> float:
        """Return 1 - r between a typical one of these columns and the most similar other."""
        unit = self.unit[:, fellows]
        return float(1 - np.median(np.sort(unit[:, :50].T @ unit, axis=1)[:, -2]))

    def misfits(self, names: Sequence[str]) -> dict[int, str]:
        """Return the columns that are named unlike the samples, and also lie outside their range in some respect."""
        plain = plain_words(names)
        if not plain.any() or self.centred:
            return {}
        r, typical = self._likeness(~plain)

        def outside(trait: Values, below: float, above: float) -> Flags:
            return (trait < trait[~plain].min() / below) | (trait > trait[~plain].max() * above)

        unlike = outside(self.whole.astype(float), 1, 1) | outside(self.level, *[1.3 if self.is_log.all() else 3] * 2)
        unlike |= outside(1 - r, 1.5, 3) & (typical > 0.4) & ((r > typical) | (r < 0.3))
        # A mean in other units, such as FPKM beside CPM, is less alike than a replicate, and more than a far tissue.
        nearest = np.zeros(len(r))
        nearest[plain] = (self.unit[:, plain].T @ self.unit[:, ~plain]).max(axis=1)
        unlike |= ~self.whole & (nearest > 0.75) & (1 - nearest > max(0.05, 2.5 * self.usual_distance(~plain)))
        yes_or_no = self.whole & (self.largest == 1) & (self.largest[~plain].min() > 2)
        return _reasons({"unlike the samples in name and values": plain & (unlike & ~self.sparse | yes_or_no)})

    def measure_differently(self, first: list[int], second: list[int]) -> bool:
        """Say whether paired columns differ throughout as two quantities do, and two conditions do not."""
        a, b = self.values[:, first], self.values[:, second]
        ratio = self.level[first] / self.level[second]
        paired = np.median((self.unit[:, first] * self.unit[:, second]).sum(axis=0))
        within = max(np.median(self.unit[:, one[0]] @ self.unit[:, one[1:100]]) for one in (first, second))
        floors = sorted((self.zeros[first], self.zeros[second]), key=np.max)
        return bool(
            (paired < 0.15 and within > 0.6 and not self.centred)
            or (self.whole[first] != self.whole[second]).all()
            or max(ratio.min(), 1 / ratio.max()) > 8
            or (a > b).any() != (a < b).any()  # one bounds the other
            or (floors[0].max() == 0 and floors[1].min() > 0.05)
        )

    def _core(self) -> Flags:
        """Return the columns to take as samples: all or, in a narrow table, the largest group that is alike."""
        if len(self.n) <= 40:
            ratio = self.level[:, None] / self.level
            r = self.unit.T @ self.unit
            alike = (r > 0.5) & (ratio < 30) & (ratio > 1 / 30) & (self.negative < 0.1)
            # Starts and ends are nearly one column, and p-values are no samples, however many there are.
            votes = np.where(self.largest <= 1, 0.1, 1) / np.maximum((r > 0.9999).sum(axis=1), 1)
            core = alike[(alike @ votes).argmax()]
            if core.sum() >= max(3, len(core) / 3):
                return core
        return np.ones(len(self.n), bool)

    def _likeness(self, fellows: Flags) -> tuple[Values, float]:
        """Return each column's correlation with the sum of the other fellows, and the fellows' median."""
        total = self.unit @ fellows
        dots = total @ self.unit
        r = np.nan_to_num((dots - fellows) / np.sqrt(total @ total - fellows * (2 * dots - 1)))
        return r, float(np.median(r[fellows]))

    def _unlike(self, fellows: Flags) -> tuple[Flags, Flags, Flags]:
        """Flag a difference from the fellows in sign, in being whole numbers, and in level."""
        signed = (self.negative > 0.1) & (np.mean(self.negative[fellows] == 0) >= 0.7)
        whole = np.mean(self.whole[fellows])
        fractions = np.where(self.whole, whole <= 0.3, whole >= 0.7)
        ratio = self.level / np.median(self.level[fellows])
        apart = (self.low > np.median(self.high[fellows])) | (self.high < np.median(self.low[fellows]))
        limit = np.where(apart & (np.mean((self.is_log & (self.negative < 0.3))[fellows]) > 0.7), 1.6, 30)
        return signed, fractions, (ratio > limit) | (ratio < 1 / limit)

    def _quantile(self, rising: Values, share: float | Values) -> Values:
        return rising[np.rint(share * (self.n - 1)).astype(int), np.arange(len(self.n))]


def _reasons(found: dict[str, Flags]) -> dict[int, str]:
    return {place: why for why, flags in reversed(found.items()) for place in np.flatnonzero(flags).tolist()}
