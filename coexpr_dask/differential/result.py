"""The result of comparing two conditions, as tables."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from coexpr_dask.differential.conditions import Conditions
from coexpr_dask.differential.dgca import DGCA, two_rows_a_pair
from coexpr_dask.differential.method import DifferentialMethod, Outcome
from coexpr_dask.runs.result import Result

PAIRS_WITH_VALUES = 20


@dataclass(repr=False)
class Differences(Result):
    """The result of `compare_conditions`: the pairs that passed, and how often each gene is in one."""

    page = "coexpr_dask.report.differential_page:differences_page"
    symbols_last = True

    method: DifferentialMethod
    conditions: tuple[str, str]
    pairs: pd.DataFrame  # a row for each pair written, strongest first
    nodes: pd.DataFrame  # id and weight: the number of passing pairs that each gene is in, written or not
    n_tested: int
    n_passed: int
    n_original: int  # pairs that pass by the published method alone
    own_tables: dict[str, pd.DataFrame]  # the method's other files, by name without .tsv
    values: tuple[pd.DataFrame, pd.DataFrame]  # each condition's expression of the genes in the strongest pairs
    caveats: list[str]  # what in the data may pass for a difference

    def _tables(self) -> dict[str, pd.DataFrame]:
        return {"network": self.network, "nodes_weights": self.nodes, "skipped": self.skipped} | self.own_tables

    @property
    def counts(self) -> dict[str, int]:
        return {"n_tested": self.n_tested, "n_passed": self.n_passed, "n_written": self.n_written}

    @property
    def n_written(self) -> int:
        return len(self.pairs)

    @cached_property
    def network(self) -> pd.DataFrame:
        """As in network.tsv: the pairs, on two rows each for DGCA. Its ``attrs`` hold the three counts."""
        table = self.named(two_rows_a_pair(self.pairs)) if isinstance(self.method, DGCA) else self.pairs
        table.attrs = dict(self.counts)
        return table

    @property
    def rule(self) -> str:
        return self.method.rule + ", and the shuffle test" * self.method.is_checked

    @property
    def check(self) -> str:
        """What the shuffle test removed, as it is said to the user."""
        if not self.method.is_checked:
            why = "--original" if self.method.original else "the rule lets every pair pass"
            return f"The pairs were not checked against shuffled samples ({why}), so many may be chance."
        removed = f"{self.n_original - self.n_passed:,} of the {self.n_original:,} pairs"
        if (modules := self.own_tables.get("module_comparison")) is not None:
            flagged = modules["moda_specific"].sum()
            removed += f" and {flagged - modules['specific'].sum():,} of the {flagged:,} specific modules"
        return f"The shuffle test removed {removed} that {self.method.title} alone gives (--original)."

    @property
    def advice(self) -> list[str]:
        """What to try, if no pair passed."""
        if self.n_passed:
            return []
        if self.n_original or not self.method.is_checked:
            return ["Either the conditions are alike, or the samples are too few to tell a change from chance."]
        return [
            f"No pair meets the rule ({self.method.rule}). The conditions may be alike, or it may be too strict for "
            "these data. You may relax it (see --help), since the shuffle test still guards against chance."
        ]

    def __repr__(self) -> str:
        passed = f"{self.n_passed:,} of {self.n_tested:,} pairs passed ({self.rule})"
        capped = self.n_written < self.n_passed
        written = (
            f"the strongest {self.n_written:,} written (see --max-edges)" if capped else f"{self.n_written:,} written"
        )
        return f"{self.method.title}, {' v '.join(self.conditions)}: {passed}; {written}."


def assemble(method: DifferentialMethod, conditions: Conditions, outcome: Outcome) -> Differences:
    genes, found = pd.CategoricalDtype(conditions.genes), outcome.selection
    ends = np.divmod(found.top["pair"], len(conditions.genes))
    named = {
        role: pd.Categorical.from_codes(places, dtype=genes)
        for role, places in zip(("target", "regulator"), ends, strict=True)
    }
    nodes = pd.DataFrame({"id": conditions.genes, "weight": found.degrees})
    shown = genes.categories[np.unique([places[:PAIRS_WITH_VALUES] for places in ends])]
    first, second = (pd.DataFrame(side.values(shown), shown, side.samples) for side in conditions.sides)
    return Differences(
        method,
        conditions.names,
        pd.DataFrame(named | outcome.columns, copy=False),
        nodes.sort_values("weight", ascending=False, kind="stable", ignore_index=True),
        outcome.n_tested,
        found.n_passed,
        outcome.n_original,
        outcome.tables,
        (first, second),
        conditions.caveats(method.most_tied, method.is_checked),
        skipped=conditions.skipped,
    )
