"""The result of comparing two or more species."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from coexpr_dask.blocks.engine import Engine
from coexpr_dask.conservation.branches import FEWEST_PEERS
from coexpr_dask.conservation.columns import main_score
from coexpr_dask.conservation.comparison import PairResult
from coexpr_dask.conservation.finished import pair_folders
from coexpr_dask.conservation.partners import TOP
from coexpr_dask.conservation.reliability import sampling_note
from coexpr_dask.conservation.set_test import FEWEST_GENES
from coexpr_dask.conservation.tree import SpeciesTree
from coexpr_dask.conservation.verdict import TOO_FEW
from coexpr_dask.errors import InputError, examples
from coexpr_dask.io.orthologs import GENES
from coexpr_dask.io.skipped import skipped_table
from coexpr_dask.runs.result import Result
from coexpr_dask.similarity.edges import top_partners
from coexpr_dask.similarity.network import Similarity

_MOST_VERDICTS = 6


@dataclass(repr=False)
class Comparison(Result):
    """What `compare` returns. With more than two species, each table gains ``species_1`` and ``species_2``."""

    page = "coexpr_dask.report.conservation_page:comparison_page"

    pairs: list[PairResult]
    similarities: dict[str, Similarity]
    reliability: pd.DataFrame  # of each species
    gene_names: pd.DataFrame | None = None  # each species' symbols
    tree: SpeciesTree | None = None
    branches: pd.DataFrame | None = None  # each orthogroup's most changed branch
    branch_changes: pd.DataFrame | None = None  # how many changed on each
    enrichment: pd.DataFrame | None = None
    branch_enrichment: pd.DataFrame | None = None
    cliques: pd.DataFrame | None = None
    clique_classes: pd.DataFrame | None = None
    untested: pd.DataFrame = field(default_factory=skipped_table)  # gene sets and orthogroups
    top_partners: dict[str, NDArray[np.int32]] = field(default_factory=dict)  # a scored gene's place, then theirs

    def __post_init__(self) -> None:
        self.skipped = self._stack("skipped")

    def _tables(self) -> dict[str, pd.DataFrame]:
        names = (
            "reliability",
            "gene_names",
            "enrichment",
            "branches",
            "branch_changes",
            "branch_enrichment",
            "cliques",
            "clique_classes",
        )
        tables = {name: table for name in names if (table := getattr(self, name)) is not None}
        tables["summary"] = self.summary
        if len(self.pairs) == 1:
            return self.pairs[0].tables | tables | {"skipped": self.skipped}
        folder = pair_folders(list(self.similarities))
        for pair in self.pairs:
            tables |= {f"{folder(*pair.species)}/{name}": table for name, table in pair.tables.items()}
        tables |= {"skipped": self.untested} if len(self.untested) else {}
        species = self.species_matrix.reset_index(allow_duplicates=True)
        return tables | {"orthogroups": self.orthogroups, "species": species}

    @property
    def conservation(self) -> pd.DataFrame:
        return self._stack("conservation")

    @property
    def summary(self) -> pd.DataFrame:
        table, own = self._stack("summary"), self.reliability.set_index("species")["reliability"]
        sides = [table.get(f"species_{side + 1}", self.pairs[0].species[side]) for side in (0, 1)]
        return table.assign(**{f"reliability_sp{n}": np.array(own.loc[names]) for n, names in enumerate(sides, 1)})

    @property
    def role_changes(self) -> pd.DataFrame | None:
        """The pairs in which another gene fits a role better than the ortholog, by more than chance."""
        return self._stack("role_changes") if any(pair.role_changes is not None for pair in self.pairs) else None

    @property
    def neighborhoods(self) -> pd.DataFrame | None:
        return None if self.pairs[0].neighborhoods is None else self._stack("neighborhoods")

    @property
    def main_score(self) -> str:
        return main_score(self.pairs[0].conservation)

    @property
    def species_matrix(self) -> pd.DataFrame:
        """The median of genome_logORS for every two species; of CCS if there is no background."""
        return self.medians(self.main_score)

    def medians(self, score: str) -> pd.DataFrame:
        """Return the median of a score for every two species, in the order of the tree if there is one."""
        names = self.tree.species if self.tree else list(self.similarities)
        matrix = pd.DataFrame(np.nan, pd.Index(names, name="species"), names)
        for pair in self.pairs:
            matrix.loc[pair.species] = matrix.loc[pair.species[::-1]] = pair.conservation[score].median()
        return matrix

    @property
    def orthogroups(self) -> pd.DataFrame:
        """For each orthogroup, its best pair's score in every two species, with their mean and least."""
        if "orthogroup" not in self.pairs[0].conservation:
            raise InputError("The ortholog table has no orthogroup column.")
        groups = {" v ".join(pair.species): pair.conservation.groupby("orthogroup") for pair in self.pairs}
        best = pd.DataFrame({name: rows[self.main_score].max() for name, rows in groups.items()})
        table = pd.DataFrame({"n_comparisons": best.count(axis=1)})
        if self.main_score != "CCS":
            hits = pd.DataFrame({name: rows["significant"].max().astype(int) for name, rows in groups.items()})
            table["n_significant"] = hits.sum(axis=1).astype(int)
        table[f"mean_{self.main_score}"], table[f"min_{self.main_score}"] = best.mean(axis=1), best.min(axis=1)
        return self.with_group_symbols(pd.concat([table, best], axis=1).rename_axis("orthogroup").reset_index())

    def with_group_symbols(self, table: pd.DataFrame) -> pd.DataFrame:
        """Put a symbol beside each orthogroup: that of one of its genes, in the first species that has any."""
        named = [
            pair.conservation[["orthogroup", column]].set_axis(["orthogroup", "symbol"], axis=1)
            for column in ("symbol_sp1", "symbol_sp2")
            for pair in self.pairs
            if column in pair.conservation
        ]
        if named:
            symbols = pd.concat(named).dropna().drop_duplicates("orthogroup").set_index("orthogroup")["symbol"]
            table.insert(1, "symbol", table["orthogroup"].map(symbols))
        return table

    def find_top_partners(self, engine: Engine) -> None:
        for name, network in self.similarities.items():
            own = [pair for pair in self.pairs if name in pair.species]
            tables = [pair.conservation if pair.candidates is None else pair.candidates for pair in own]
            scored = [table[GENES[pair.species.index(name)]] for pair, table in zip(own, tables, strict=True)]
            genes = np.flatnonzero(network.genes.isin(pd.concat(scored)))
            best = top_partners(network.matrix, network.id_order, genes, TOP, engine)
            self.top_partners[name] = np.column_stack([genes, best]).astype(np.int32)

    @property
    def verdict(self) -> str:
        """The outcome in a few sentences."""
        sentences = [self.pairs[0].verdict] if len(self.pairs) == 1 else self._overall()
        alpha = self.run["parameters"]["alpha"]
        if self.branches is not None and self.branches.empty:
            sentences.append(f"No branch was tested: that needs {FEWEST_PEERS} orthogroups of single genes.")
        elif self.branches is not None:
            changed = (self.branches["padj"] < alpha).sum()
            sentences.append(f"{changed:,} of {len(self.branches):,} tested orthogroups changed on one branch.")
            if not changed and (self.branches["nu"] == 2).any():
                sentences.append("Genes differ so much on all branches that no single change stands out.")
        if self.enrichment is not None and self.enrichment.empty:
            sentences.append(f"No gene set was tested: none has from {FEWEST_GENES} to half of the scored genes.")
        elif self.enrichment is not None:
            counts = self.enrichment["direction"][self.enrichment["padj"] < alpha].value_counts()
            sentences.append(
                f"Of {len(self.enrichment):,} gene sets, {counts.get('more conserved', 0):,} are more conserved than "
                f"the rest, and {counts.get('less conserved', 0):,} less."
                + ("" if len(counts) else " The effect column of enrichment.tsv still ranks them.")
            )
        return " ".join(filter(None, [*sentences, sampling_note(self.reliability)]))

    def _overall(self) -> list[str]:
        count, names = len(self.pairs), {" v ".join(pair.species): pair.evidence for pair in self.pairs}
        lacking = [name for name, evidence in names.items() if not evidence.conserved]
        medians = pd.Series({name: evidence.median_CCS for name, evidence in names.items()}).fillna(0)
        which = f"{count - len(lacking)} of the" if lacking else "all"
        found = f"Co-expression is conserved in {which} {count} comparisons of {len(self.similarities)} species."
        if len(lacking) == count:
            found = f"None of the {count} comparisons shows conservation."
            if all(evidence.is_too_small for evidence in names.values()):
                found = TOO_FEW
        elif lacking:
            found += f" It is not seen in {examples(lacking)}."
        sentences = [
            found,
            f"The median CCS runs from {medians.min():.2f} ({medians.idxmin()}) to {medians.max():.2f} "
            f"({medians.idxmax()}).",
        ]
        if mantel := self.run.get("mantel"):
            trend = "falls" if mantel["pvalue"] < 0.05 else "is not shown to fall"
            sentences.append(
                f"It {trend} with distance on the tree (Mantel r = {mantel['r']:.2f}, p = {mantel['pvalue']:.2g})."
            )
            if mantel["n_permutations"] <= 24:
                sentences.append("With so few species that test has little power.")
        return sentences

    def _stack(self, name: str) -> pd.DataFrame:
        if len(self.pairs) == 1:
            return getattr(self.pairs[0], name)
        labels = ["species_1", "species_2"]
        stacked = pd.concat({pair.species: getattr(pair, name) for pair in self.pairs}, names=labels)
        return stacked.drop(columns=labels, errors="ignore").reset_index(labels).reset_index(drop=True)

    def __repr__(self) -> str:
        if len(self.pairs) == 1:
            return f"{' v '.join(self.pairs[0].species)}: {self.verdict}"
        each = self.pairs if len(self.pairs) <= _MOST_VERDICTS else []
        return "\n".join([self.verdict, *(f"{' v '.join(pair.species)}: {pair.verdict}" for pair in each)])
