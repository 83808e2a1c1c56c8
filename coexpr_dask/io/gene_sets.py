"""Named sets of genes: GMT, MSigDB's JSON, or a mapping."""

import json
from collections.abc import Collection, Iterable
from typing import Any

from coexpr_dask.blocks.locations import is_location
from coexpr_dask.errors import InputError, examples
from coexpr_dask.io.ids import Renaming
from coexpr_dask.io.table import Table, existing_file
from coexpr_dask.io.text import trim

GeneSets = dict[str, set[str]]


def read_gene_sets(source: Any, genes: Collection[str], renaming: Renaming) -> GeneSets:
    """Cut each set down to ``genes``."""
    known = set(genes)
    sets: GeneSets = {}
    seen: list[str] = []
    for term, members in _listed(source):
        seen += members[:1] if isinstance(members, list) else []
        if inside := known.intersection(renaming(trim(map(str, members)))):
            sets[term] = sets.get(term, set()) | inside
    if not sets:
        raise InputError(
            f"No gene of {source if is_location(source) else 'the gene sets'} is in the matrix. The sets have "
            f"{examples(seen) or 'no genes'}; the matrix has {examples(sorted(known))}. Translate ids with --id-map "
            "or --strip-suffix."
        )
    return sets


def _listed(source: Any) -> Iterable[tuple[str, Any]]:
    if not is_location(source):
        return source.items()
    path = existing_file(source)
    if path.suffix.lower() != ".json":
        return ((row.cells[0], row.cells[2:]) for row in Table(source).rows() if not row.is_comment)
    try:
        return [(term, list(entry["geneSymbols"])) for term, entry in json.loads(path.read_bytes()).items()]
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"{source}: this is not MSigDB's JSON, in which each set has geneSymbols.") from None
