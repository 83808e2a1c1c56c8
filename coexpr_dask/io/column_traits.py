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
        self.centred = (np.median(self.negative) > 0.2) & (np.mean(self.is_log) > 0.5) & (self.typical < 0.7)
        self.sparse = (self.zeros >= 0.5) & (self.negative == 0)  # as a shallow library or a cell is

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

    def doubts(self, names: Sequence[str]) -> dict[int, str]:
        r, typical = self.r, self.typical
        signed, fractions, level = self._unlike(np.ones(len(r), bool))
        wide = self.centred & (typical <= 0.4) & (self.level > 2.5 * np.quantile(self.level, 0.7))
        odd_name = named_unlike_the_rest(names)
        wide &= odd_name  # a centred sample is as wide as it is far from the average one
        apart = np.flatnonzero(wide | (r < 0.7 * typical) & (typical > 0.4) & (self.zeros < 0.25))[:500]
        nearest = np.ones(len(r))  # the correlation with the most similar column
        likeness = self.unit[:, apart].T @ self.unit
        nearest[apart] = np.sort(np.abs(likeness) if self.centred else likeness, axis=1)[:, -2]
        width = np.log((self.high + 1) / (np.abs(self.low) + 1))
        narrow = (nearest < 0.55) & (width < 0.6 * np.median(width)) & ~wide
        # Another tissue may have little in common with the rest, but its values spread as theirs do.
        foreign = (np.abs(np.log(self.tail / np.median(self.tail))) > 0.45) | (r < 0.15)
        foreign &= (typical > 0.7) & (self.n > 150)
        lone = nearest < np.clip(3.2 / np.sqrt(self.n), np.where(foreign, 0.42, 0.25), 0.42)
        unrelated = narrow | lone & (wide | (r < np.quantile(r, 0.25) - 0.15))
        # Over few rows, the least of many correlations is low by chance.
        gap = (np.arctanh(min(typical, 0.99)) - np.arctanh(r.clip(-0.99, 0.99))) * np.sqrt(self.n)
        unrelated &= odd_name | (gap > 3 + np.sqrt(2 * np.log(len(r))))
        # A library that goes with its fellows may be deeper or shallower than they are.
        ratio = self.level / np.median(self.level)
        level &= (r < 0.6 * typical) | (typical <= 0.4) | (ratio > 100) | self.is_log
        chances = self.centred & (self.rising[0] >= 0) & (self.largest <= 1)
        found = {
            "negative values": signed,
            "whole numbers among fractions, or the reverse": fractions,
            "from 0 to 1, like p-values": chances,
            "far higher or lower than the others": level,
            "unrelated to the others": unrelated,
        }
        # Several that are odd in one way, and go together, are another tissue or another study.
        suspects = np.flatnonzero(np.any(list(found.values()), axis=0) & ~self.sparse)[:500]
        alone = np.zeros(len(r), bool)
        alone[suspects] = (self.unit[:, suspects].T @ self.unit > 0.6)[:, suspects].sum(axis=1) < 3
        alone[suspects] |= (level | signed)[suspects] & (typical > 0.4)
        found = {why: flags & alone for why, flags in found.items()}
        if len(r) > 5 and typical > 0.4 and np.median(self.zeros) < 0.3:
            found["as smooth as an average"] = 1 - r < 0.08 * (1 - np.quantile(r, 0.75))
        found |= self._other_shapes()
        linear, logs = self.high > 10 * LARGEST_LOG, self.is_log & ~self.sparse
        if linear.any() and logs.any():
            found["logs beside linear values"] = logs if logs.sum() < linear.sum() else linear
        return _reasons(found)

    def _other_shapes(self) -> dict[str, Flags]:
        """Samples of any tissue spread their values much alike, and normalised ones lie at much the same level."""
        full = ~self.sparse & (self.negative < 0.4)
        if self.centred or full.sum() < 4:
            return {}
        long, short = full & (self.tail > 1.8) & (self.largest > LARGEST_LOG), full & (self.tail < 0.9) & self.is_log
        at_top = (self.values == self.largest).mean(axis=0)
        capped = (at_top > 0.2) & (3 * self.largest < np.median(self.largest))  # as a number of samples is
        found = {"its values have a ceiling": full & self.whole & capped}
        if long.any() and short.any():
            found["logs beside linear values"] = short if short.sum() < long.sum() else long
        if self.typical > 0.4 and not self.whole.any() and not self.is_log.all():
            sizes = np.log([self.level, np.nansum(np.abs(self.values), axis=0)])
            times = np.exp(np.abs(sizes - np.median(sizes, axis=1, keepdims=True)).min(axis=0))
            if (far := _lone_few(full & (times > 5))).any() and np.ptp(sizes[:, ~far], axis=1).min() < np.log(3):
                # A deeper library is as like the others as they are like each other.
                likeness = np.sort(self.unit[:, far].T @ self.unit[:, ~far], axis=1)[:, -1]
                usual = np.sort(self.unit[:, ~far][:, :50].T @ self.unit[:, ~far], axis=1)[:, -2]
                far[far] = (1 - likeness > 1.5 * (1 - np.median(usual))) | (times[far] > 15)
                found["in other units"] = far
        return found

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


def _lone_few(flags: Flags) -> Flags:
    return flags & (flags.mean() < 0.45)


def _reasons(found: dict[str, Flags]) -> dict[int, str]:
    return {place: why for why, flags in reversed(found.items()) for place in np.flatnonzero(flags).tolist()}
