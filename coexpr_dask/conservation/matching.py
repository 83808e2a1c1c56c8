"""Set an ortholog table against two networks: the pairs to score, the references, and what is left out."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from coexpr_dask.errors import InputError, examples
from coexpr_dask.io.ids import what_would_match
from coexpr_dask.io.orthologs import GENES, layout_order
from coexpr_dask.io.prepare import Prepared
from coexpr_dask.io.skipped import left_out, pairs_left_out, skipped_table
from coexpr_dask.similarity.network import Similarity

log = logging.getLogger(__name__)

MIN_REFERENCES = 10


@dataclass(frozen=True)
class GeneSet:
    """What is known of a species before its network is built."""

    name: str
    genes: Collection[str]
    left_out: Mapping[str, Sequence[str]]
    samples: Sequence[str] = ()

    @classmethod
    def of(cls, similarity: Similarity, name: str) -> "GeneSet":
        return cls(name, similarity.genes, similarity.left_out)

    @classmethod
    def of_expression(cls, prepared: Prepared) -> "GeneSet":
        return cls(prepared.name, prepared.genes, prepared.left_out, prepared.expression.samples)

    def reasons(self) -> dict[str, str]:
        return {gene: reason for reason, genes in self.left_out.items() for gene in genes}

    def all_ids(self) -> set[str]:
        return {*self.genes, *self.reasons()}


@dataclass(frozen=True)
class Matched:
    orthologs: pd.DataFrame  # the whole table
    pairs: pd.DataFrame  # both genes are in the networks
    references: pd.DataFrame  # in layout order
    skipped: pd.DataFrame  # each gene and each pair left out


def match(orthologs: pd.DataFrame, species: Sequence[GeneSet], use_only_1to1: bool = True) -> Matched:
    _require_matching_ids(orthologs, species)
    present = [orthologs[column].isin(one.genes) for column, one in zip(GENES, species, strict=True)]
    scored = present[0] & present[1]
    pairs = orthologs[scored].reset_index(drop=True)
    references = layout_order(pairs[pairs["type"] == "1:1"] if use_only_1to1 else pairs)
    if len(references) < MIN_REFERENCES:
        types = ", ".join(f"{count:,} {label}" for label, count in pairs["type"].value_counts().head(5).items())
        remedy = " Without enough 1:1 pairs, as in a polyploid, use --all-references (use_only_1to1=False)."
        raise InputError(
            f"Too few reference pairs in {_source(orthologs)}: {len(references)}, and CCS needs at least "
            f"{MIN_REFERENCES}. Pairs with both genes in the networks: {types or 'none'}."
            + (remedy if len(pairs) >= MIN_REFERENCES else "")
            + orthologs.attrs.get("caution", "")
        )
    if not scored.all():
        note = log.warning if scored.mean() < 0.5 else log.info
        names = " v ".join(one.name for one in species)
        note("%s: %s of %s pairs have a gene that is in no network", names, f"{(~scored).sum():,}", f"{len(scored):,}")
    return Matched(orthologs, pairs, references, _skipped(orthologs[~scored], species))


def _source(orthologs: pd.DataFrame) -> str:
    return orthologs.attrs.get("source", "the ortholog table")


def _skipped(lost: pd.DataFrame, species: Sequence[GeneSet]) -> pd.DataFrame:
    genes, causes = [], []
    for side, (column, one) in enumerate(zip(GENES, species, strict=True), 1):
        reasons = one.reasons()
        genes.append(left_out("gene", one.left_out, f"sp{side}"))
        why = [f"{column}: {reasons.get(gene, 'not in the expression matrix')}" for gene in lost[column]]
        causes.append(np.where(lost[column].isin(one.genes), "", np.array(why, object)))
    pairs = pairs_left_out(lost, ["; ".join(filter(None, both)) for both in zip(*causes, strict=True)])
    return skipped_table(*genes, pairs)


def _require_matching_ids(orthologs: pd.DataFrame, species: Sequence[GeneSet]) -> None:
    """Refuse when almost nothing matches, or when an option would make several times as much match."""
    listed = [set(orthologs[column]) for column in GENES]
    known = [one.all_ids() for one in species]
    for side, one in enumerate(species):
        found = len(listed[side] & known[side])
        if 2 * found >= len(listed[side]):
            continue
        remedies = [
            (
                min(len(listed[side] & known[1 - side]), len(listed[1 - side] & known[side])),
                "when the species are swapped: give the two matrices in the other order",
            ),
            (
                len(listed[side].intersection(one.samples)),
                "the matrix's columns, so its samples are in rows: use --transpose",
            ),
            what_would_match(listed[side], known[side]),
        ]
        mended, remedy = max(remedies, key=lambda option: option[0])
        if mended > 2 * found:
            advice = f"{'All' if mended == len(listed[side]) else f'{mended:,}'} match {remedy}."
        elif found < MIN_REFERENCES:
            advice = "Check that the table is for these species, or translate ids with --id-map."
        else:
            continue
        raise InputError(
            f"{f'Only {found}' if found else 'None'} of the {len(listed[side]):,} ortholog ids of species {side + 1} "
            f"match {one.name}. In {_source(orthologs)} ids are like "
            f"{examples(sorted(listed[side] - known[side]))}; the matrix has "
            f"{examples(sorted(known[side] - listed[side]))}.\n{advice}{orthologs.attrs.get('caution', '')}"
        )
