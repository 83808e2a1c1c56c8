"""Load several species and their ortholog table, so that the ids of both agree."""

import contextlib
import dataclasses
import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from coexpr_dask.blocks.engine import Engine
from coexpr_dask.blocks.locations import is_location, locate
from coexpr_dask.blocks.store import Store, content_key
from coexpr_dask.conservation.groups import connected_groups
from coexpr_dask.conservation.matching import GeneSet
from coexpr_dask.conservation.shared_ids import distinct_names, pairs_by_id, require_shared_ids, species_by_ids
from coexpr_dask.errors import InputError, examples
from coexpr_dask.io.expression import Expression
from coexpr_dask.io.gene_names import gene_symbols
from coexpr_dask.io.ids import Renaming
from coexpr_dask.io.ingest import load_as_given, rename, transpose
from coexpr_dask.io.options import Preparation
from coexpr_dask.io.ortholog_file import OrthologTable, open_table
from coexpr_dask.io.ortholog_species import Groups, find_species
from coexpr_dask.io.orthologs import count_pairs, pairs_between
from coexpr_dask.io.prepare import Prepared, prepare
from coexpr_dask.io.samples import choose_samples, file_names, sample_groups
from coexpr_dask.similarity.network import KIND, Similarity

log = logging.getLogger(__name__)

_BYTES_A_PAIR = 250  # in the table, among those matched, and in the sums that tasks add to


@dataclass(frozen=True)
class Species:
    name: str  # in the ortholog table or the sample sheet; or its file's; or sp1, sp2, ...
    data: Prepared | Similarity
    genes: GeneSet
    preparation: Preparation
    symbols: dict[str, str]
    organism: str  # the name too, unless several data sets are of one species


def load_species(
    sources: Sequence[Any],
    orthologs: Any,
    names: Sequence[str] | None,
    preparations: Sequence[Preparation],
    engine: Engine,
    scratch: Path,
    result_bytes_a_pair: int = 0,
    species_column: str | None = None,
) -> tuple[list[Species], dict[tuple[int, int], pd.DataFrame]]:
    """Return the species, and the ortholog pairs of every two of them, for which memory is reserved.

    Without ``orthologs``, genes are paired by their ids. With ``species_column``, one source holds all species.
    """
    table = None if orthologs is None else open_table(orthologs)
    inputs = [_open(source, one, table, engine, scratch) for source, one in zip(sources, preparations, strict=True)]
    files = file_names(sources)
    if species_column:
        names, inputs, preparations = _split(inputs, preparations[0], species_column, names)
        files = list(names)
    if len(inputs) < 2:
        raise InputError("Two or more species are needed. If one table holds them all, give --species-column.")
    if names and len(names) != len(inputs):
        raise InputError(f"Give {len(inputs)} species names, one for each input; got {len(names)}.")
    ids = [one.genes if isinstance(one, Expression) else GeneSet.of(one, "").all_ids() for one in inputs]
    groups, renamings = None, [one.renaming for one in preparations]
    if table:
        groups, columns = _find_columns(table, inputs, ids, names, files, renamings)
        renamings = _strip_where_needed(renamings, [set(groups.members[column]) for column in columns], ids, inputs)
    else:
        columns = list(names or (files if all(files) else [f"sp{number + 1}" for number in range(len(files))]))
    del table
    named = [
        one if isinstance(one, Similarity) else rename(one, renaming, preparation, engine.local_plan, scratch)
        for one, renaming, preparation in zip(inputs, renamings, preparations, strict=True)
    ]
    organisms, species = list(names or columns), []
    about = zip(distinct_names(organisms, files), named, preparations, gene_symbols(named, preparations), strict=True)
    for (name, one, preparation, symbols), organism in zip(about, organisms, strict=True):
        data = one if isinstance(one, Similarity) else prepare(one, preparation)
        genes = GeneSet.of(data, str(data.path)) if isinstance(data, Similarity) else GeneSet.of_expression(data)
        species.append(Species(name, data, genes, preparation, symbols, organism))
    _require_different(species)
    return species, _pair_up(species, groups, columns, renamings, engine, result_bytes_a_pair)


def _split(
    inputs: Sequence[Expression | Similarity], preparation: Preparation, column: str, wanted: Sequence[str] | None
) -> tuple[list[str], list[Expression | Similarity], list[Preparation]]:
    """Make an input of each species' samples."""
    whole = inputs[0]
    if len(inputs) > 1 or not isinstance(whole, Expression) or preparation.sample_sheet is None:
        raise InputError("--species-column needs one table of expression, and a --sample-sheet that has that column.")
    labels = sample_groups(choose_samples(whole.name, whole.samples, preparation, whole.genes), column).unique()
    names = list(dict.fromkeys(wanted or labels))
    if unknown := [name for name in names if name not in labels]:
        raise InputError(f"No sample of {whole.name} has {column} = {unknown[0]}. There are: {examples(labels, 12)}")
    if len(names) < 2:
        raise InputError(f"All the samples used have {column} = {names[0]}. Two or more species are needed.")
    return (
        names,
        [Expression(whole.store, f"{name} in {whole.name}") for name in names],
        [dataclasses.replace(preparation, select={**(preparation.select or {}), column: [name]}) for name in names],
    )


def _find_columns(
    table: OrthologTable,
    inputs: Sequence[Expression | Similarity],
    ids: Sequence[Collection[str]],
    names: Sequence[str] | None,
    files: Sequence[str],
    renamings: Sequence[Renaming],
) -> tuple[Groups, list[str]]:
    """Return the table's species, and that of each input. Several inputs may be of one."""

    def find(species_of: Sequence[int]) -> tuple[Groups, list[str]]:
        firsts = [species_of.index(number) for number in range(max(species_of) + 1)]
        genes = [set().union(*(own for own, one in zip(ids, species_of, strict=True) if one == n)) for n in species_of]
        samples = [one.samples if isinstance(one, Expression) else [] for one in inputs]

        def each(values: Sequence[Any]) -> list[Any]:
            return [values[first] for first in firsts]

        groups = find_species(
            table, len(firsts), names and each(names), each(genes), each(renamings), each(samples), each(files)
        )
        return groups, [list(groups.members)[number] for number in species_of]

    if names:
        if len(set(names)) < 2:
            raise InputError(f"All inputs are of {names[0]}, so no ortholog table is needed. Leave it out.")
        return find(pd.factorize(np.array(names))[0].tolist())
    try:
        return find(range(len(inputs)))
    except InputError:
        if not 1 < len(set(species_of := species_by_ids(ids))) < len(inputs):
            raise
    return find(species_of)


def _pair_up(
    species: Sequence[Species],
    groups: Groups | None,
    columns: Sequence[str],
    renamings: Sequence[Renaming],
    engine: Engine,
    result_bytes_a_pair: int,
) -> dict[tuple[int, int], pd.DataFrame]:
    ids, both = [one.genes.all_ids() for one in species], list(combinations(range(len(species)), 2))
    if groups is None:
        require_shared_ids([one.genes.name for one in species], ids)
    by_id = [(a, b) for a, b in both if groups is None or columns[a] == columns[b]]
    n_pairs = sum(len(ids[a] & ids[b]) for a, b in by_id)
    n_pairs += sum(count_pairs(groups, columns[a], columns[b]) for a, b in both if groups and (a, b) not in by_id)
    engine.reserve(_BYTES_A_PAIR * n_pairs, f"{n_pairs:,} ortholog pairs", room=result_bytes_a_pair * n_pairs)
    tables = {
        (a, b): pairs_between(groups, columns[a], columns[b], (renamings[a], renamings[b]))
        if groups and (a, b) not in by_id
        else pairs_by_id(ids[a], ids[b])
        for a, b in both
    }
    if len(tables) > 1 and not (groups and "orthogroup" in groups.about):
        _name_orthogroups(tables, [one.name for one in species])
    elif groups and by_id:
        for a, b in by_id:
            members, genes = groups.members[columns[a]], tables[a, b]["gene_sp1"]
            group_of = dict(zip(renamings[a](members), groups.about["orthogroup"][members.index], strict=True))
            tables[a, b]["orthogroup"] = genes.map(group_of).fillna(genes)
    return tables


def _require_different(species: Sequence[Species]) -> None:
    seen: dict[str, Species] = {}
    for one in species:
        data = one.data
        made = data.identity if isinstance(data, Prepared) else (data.attrs["input_digest"], data.attrs["preparation"])
        if (other := seen.setdefault(content_key(made), one)) is not one:
            raise InputError(
                f"{other.genes.name} and {one.genes.name} hold the same values, so every pair would seem conserved. "
                "Give each species its own table, or its own --sample-sheet."
            )


def _open(
    source: Any, preparation: Preparation, table: OrthologTable | None, engine: Engine, scratch: Path
) -> Expression | Similarity:
    if is_location(source) and (store := Store.peek(locate(source))) and store.kind == KIND:
        source = Similarity.open(store.path)
    if isinstance(source, Similarity):
        if preparation.transform != "auto" or preparation.sample_sheet is not None or preparation.min_expression:
            log.warning("%s is a finished network: options for preparing expression do not change it", source.path)
        return source
    if not preparation.transpose:
        return load_as_given(source, preparation, engine.local_plan, scratch)
    if table is None:
        return transpose(load_as_given(source, preparation, engine.local_plan, scratch), preparation, scratch)
    upright = dataclasses.replace(preparation, transpose=False)
    listed = table.all_ids()

    def matches(ids: Sequence[str]) -> int:
        renaming = preparation.renaming.fitted(listed, ids)
        return len(set(renaming(listed)).intersection(renaming(ids)))

    try:
        expression = load_as_given(source, preparation, engine.local_plan, scratch)
    except InputError:
        # Read as samples in rows, a table of genes in rows may be refused for faults that it does not have.
        with contextlib.suppress(InputError):
            expression = load_as_given(source, upright, engine.local_plan, scratch)
            if matches(expression.genes) > matches(expression.samples):
                return expression
        raise
    if matches(expression.samples) >= matches(expression.genes):
        return transpose(expression, preparation, scratch)
    log.info("%s has genes in rows already", expression.name)
    return load_as_given(source, upright, engine.local_plan, scratch)


def _strip_where_needed(
    given: Sequence[Renaming],
    listed: Sequence[set[str]],
    ids: Sequence[Collection[str]],
    inputs: Sequence[Expression | Similarity],
) -> list[Renaming]:
    """Fit the stripping to each species. Where one needs it, spare any whose ids match as they are."""
    if not (given[0].strip or given[0].strip_prefix):
        return list(given)
    fitted, spared = [], []
    for renaming, own, known, data in zip(given, listed, ids, inputs, strict=True):
        fit = renaming.onto(own, known) if isinstance(data, Similarity) else renaming.fitted(own, known)
        plain = Renaming(mapping=renaming.mapping)
        as_given, stripped = (len(set(one(own)).intersection(one(known))) for one in (plain, fit))
        fitted.append(fit)
        spared.append(plain if as_given >= stripped else None)
    if None not in spared:
        return fitted
    return [fit if plain is None else plain for fit, plain in zip(fitted, spared, strict=True)]


def _name_orthogroups(tables: dict[tuple[int, int], pd.DataFrame], names: Sequence[str]) -> None:
    """Where the table names no groups, take genes linked by any pairs as one, named by its first id."""
    pairs = pd.concat([table.assign(a=a, b=b) for (a, b), table in tables.items()], ignore_index=True)
    pairs["group"] = connected_groups(
        pairs["gene_sp1"], pairs["gene_sp2"], pairs["a"].to_numpy(), pairs["b"].to_numpy()
    )
    firsts = pairs.sort_values(["a", "gene_sp1"]).drop_duplicates("group").set_index("group")
    ids = firsts["gene_sp1"]  # which two species may use for different genes
    labels = pairs["group"].map(ids.mask(ids.duplicated(), ids + " in " + np.array(names, object)[firsts["a"]]))
    ends = np.cumsum([len(table) for table in tables.values()])[:-1]
    for table, part in zip(tables.values(), np.split(labels.to_numpy(), ends), strict=True):
        table["orthogroup"] = part
