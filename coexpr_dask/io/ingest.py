"""Anything that holds expression, into a store."""

import logging
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow

from coexpr_dask.blocks.plan import MemoryPlan, spans
from coexpr_dask.io.expression import Expression, write_expression
from coexpr_dask.io.formats import open_source
from coexpr_dask.io.gene_names import gene_symbols
from coexpr_dask.io.ids import Renaming, best_rows, merges_by_sum
from coexpr_dask.io.options import Preparation
from coexpr_dask.io.prepare import prepare
from coexpr_dask.io.samples import choose_samples
from coexpr_dask.io.scale import choose_scale
from coexpr_dask.io.source import Block, Source, checked
from coexpr_dask.io.symbols import renamed

log = logging.getLogger(__name__)


def load(data: Any, preparation: Preparation, plan: MemoryPlan, scratch: Path) -> Expression:
    """Return ``data`` as a store with genes in rows and their final ids, written under ``scratch`` if need be."""
    expression = load_as_given(data, preparation, plan, scratch)
    if preparation.transpose:
        expression = transpose(expression, preparation, scratch)
    renaming = preparation.renaming
    if preparation.id_map is not None:
        renaming.require_match(expression.name, expression.genes)
    return rename(expression, renaming, preparation, plan, scratch)


def load_as_given(data: Any, preparation: Preparation, plan: MemoryPlan, scratch: Path) -> Expression:
    opened = open_source(data, preparation, plan)
    return opened if isinstance(opened, Expression) else _stage(opened, preparation, scratch)


def transpose(expression: Expression, preparation: Preparation, scratch: Path) -> Expression:
    source = checked(expression.transposed(), allow_duplicates=preparation.merge_duplicates)
    return write_expression(source, scratch / uuid.uuid4().hex, transform=expression.transform)


def rename(
    expression: Expression, renaming: Renaming, preparation: Preparation, plan: MemoryPlan, scratch: Path
) -> Expression:
    """Rename genes. Rows that then share an id are summed if linear; of log values, the highest mean is kept."""
    if not (renaming or preparation.merge_duplicates):
        return expression
    codes, genes = pd.factorize(pd.Index(renaming(expression.genes)))
    linear = False
    if len(genes) < len(codes):
        transform = choose_scale(
            expression, np.arange(len(expression.samples)), preparation.transform, preparation.zero_is_missing
        ).transform
        linear = merges_by_sum(expression.name, genes[np.bincount(codes) > 1], transform)

    def blocks() -> Iterator[Block]:
        step = max(1, plan.pool // (48 * len(expression.samples) * len(codes) // len(genes)))
        for span in spans(len(genes), step):
            rows = np.flatnonzero((codes >= span.start) & (codes < span.stop))
            rows = np.array(sorted(rows, key=expression.genes.__getitem__))  # so that input order breaks no tie
            values = pd.DataFrame(expression.matrix.read(rows), codes[rows], copy=False)
            values = values.mask(values == 0) if preparation.zero_is_missing else values
            if linear:
                combined = values.groupby(level=0).sum(min_count=1)
            else:
                old_ids = [expression.genes[row] for row in rows]
                combined = values.iloc[best_rows(codes[rows], values.mean(axis=1).to_numpy(), old_ids)]
            yield Block(genes[span].tolist(), combined.to_numpy())

    source = Source(expression.name, expression.samples, blocks(), symbols=renamed(expression.symbols, renaming))
    return write_expression(source, scratch / uuid.uuid4().hex, transform=expression.transform)


def _stage(source: Source, preparation: Preparation, scratch: Path) -> Expression:
    source = checked(source, allow_duplicates=preparation.merge_duplicates, transposed=preparation.transpose)
    expression = write_expression(source, scratch / uuid.uuid4().hex)
    pyarrow.default_memory_pool().release_unused()  # or the parser's buffers count against the budget for good
    if source.samples_in_rows:
        return write_expression(expression.transposed(), scratch / uuid.uuid4().hex)
    return expression


def final_source(data: Any, preparation: Preparation, plan: MemoryPlan, scratch: Path) -> tuple[Source, str | None]:
    """Return the values to store, and the transform that they have had if that is settled."""
    opened = open_source(data, preparation, plan)
    reshapes = preparation.transpose or preparation.renaming or preparation.merge_duplicates
    chooses = preparation.samples or preparation.drop_samples or preparation.sample_sheet is not None
    as_read = not reshapes and not chooses and preparation.id_map is None and preparation.gene_names is None
    rescales = preparation.transform != "auto" or preparation.center_by or preparation.min_expression is not None
    rescales = rescales or preparation.average_by or preparation.zero_is_missing
    if as_read and not rescales and isinstance(opened, Source) and not opened.samples_in_rows:
        return checked(opened), None
    expression = load(opened, preparation, plan, scratch)
    (symbols,) = gene_symbols([expression], [preparation])
    if not rescales:
        samples = choose_samples(expression.name, expression.samples, preparation, expression.genes).index
        columns = pd.Index(expression.samples).get_indexer(samples)
        blocks = (Block(block.ids, block.values[:, columns]) for block in expression.blocks())
        return checked(Source(expression.name, samples.tolist(), blocks, symbols=symbols)), expression.transform
    prepared = prepare(expression, preparation)
    values = prepared.blocks(prepared.genes, 256, plan.pool // 2)
    blocks = (Block(prepared.genes[s], v) for s, v in zip(spans(len(prepared.genes), 256), values, strict=True))
    return Source(expression.name, prepared.samples, blocks, symbols=symbols), prepared.transform


def as_frame(source: Source) -> pd.DataFrame:
    """Load a source whole."""
    blocks = list(source.blocks)
    if any(source.surplus):
        source = source.surplus.removed_from(source.name, source.columns, blocks)
        blocks = list(source.blocks)
    genes = pd.Index([gene for block in blocks for gene in block.ids], name="gene")
    return pd.DataFrame(np.concatenate([block.values for block in blocks]), genes, source.columns, copy=False)
