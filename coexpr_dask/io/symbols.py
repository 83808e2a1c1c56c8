"""Gene symbols: finding them beside the ids, showing them in tables, and taking them in place of ids."""

import dataclasses
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from coexpr_dask.errors import InputError, examples
from coexpr_dask.io.ids import Renaming
from coexpr_dask.io.text import MISSING, simplify

Symbols = Mapping[str, str]  # by gene id

_HEADERS = (
    re.compile(r".*symbol.*"),
    re.compile(r".*(gene|feature)(short)?names?|hgnc|hugo"),
    re.compile(r"names?|gene"),
)
_NO_SYMBOL = MISSING - {"nan", "na"} | {"-", "--", "---", "."}  # the fly has genes called nan and na
# The columns of our tables that hold gene ids, and the name of the column of their symbols.
_GENE_COLUMNS = {
    **dict.fromkeys(["gene", "id", "name"], "symbol"),
    **{f"gene_sp{number}": f"symbol_sp{number}" for number in (1, 2)},
    **{name: f"{name}_symbol" for name in ("partner", "target", "regulator", "removed_gene", "successor")},
    **{f"best_match_sp{number}": f"best_match_sp{number}_symbol" for number in (1, 2)},
}


def symbol_column(headers: Sequence[str], candidates: Iterable[int]) -> int | None:
    """Return the column of text whose header says that it holds symbols, if there is one."""
    names = {column: simplify(headers[column]) for column in candidates}
    return next((column for kind in _HEADERS for column, name in names.items() if kind.fullmatch(name)), None)


def symbols_of(ids: Iterable[object], symbols: Iterable[object]) -> dict[str, str]:
    """Pair ids with their symbols, passing over gaps. Of an id's several symbols, the first stands."""
    found: dict[str, str] = {}
    for gene, symbol in zip(ids, symbols, strict=True):
        if isinstance(symbol, str) and (symbol := symbol.strip()) not in _NO_SYMBOL and symbol != gene:
            found.setdefault(str(gene).strip(), symbol)
    return found


def symbols_in(annotation: pd.DataFrame) -> dict[str, str]:
    """Return the symbols in a table that is indexed by gene, such as an AnnData's var."""
    column = symbol_column(list(map(str, annotation.columns)), range(annotation.shape[1]))
    return {} if column is None else symbols_of(annotation.index, annotation.iloc[:, column])


def renamed(symbols: Symbols, renaming: Renaming) -> dict[str, str]:
    return symbols_of(renaming(ids := sorted(symbols)), map(symbols.get, ids)) if renaming else dict(symbols)


def taking_symbols(renaming: Renaming, symbols: Symbols, genes: Collection[str]) -> Renaming:
    """Return a renaming for lists of genes that also turns symbols into ids. One that several genes have is left."""
    genes = set(genes)
    counts = Counter(symbol for gene, symbol in symbols.items() if gene in genes)
    ids = {symbol: gene for gene, symbol in symbols.items() if gene in genes and counts[symbol] == 1}
    ids = {symbol: gene for symbol, gene in ids.items() if symbol not in genes}
    return dataclasses.replace(renaming, mapping=ids | dict(renaming.mapping)) if ids else renaming


def find_gene(name: str, genes: Collection[str], symbols: Symbols) -> str | None:
    """Return the id that a name stands for: as an id, as a symbol, or as either in another case."""
    if name in genes:
        return name
    for spell in (str, str.casefold):
        found = [gene for gene in genes if spell(name) in (spell(gene), spell(symbols.get(gene, gene)))]
        if len(found) > 1:
            listed = examples((label(gene, symbols) for gene in sorted(found)), 8)
            raise InputError(f"{name} could be any of {listed}. Give the id.")
        if found:
            return found[0]
    return None


def label(gene: str, symbols: Symbols) -> str:
    return f"{symbols[gene]} ({gene})" if gene in symbols else gene


def with_symbols(table: pd.DataFrame, symbols: Symbols | Sequence[Symbols], *, last: bool = False) -> pd.DataFrame:
    """Return the table with a column of symbols after each of ids or, with ``last``, at its end.

    Given the symbols of two species, a column takes those of the species in its name.
    """
    if not (symbols if isinstance(symbols, Mapping) else any(symbols)):
        return table
    table = table.copy(deep=False)
    for column, name in _GENE_COLUMNS.items():
        ours = isinstance(symbols, Mapping) or "_sp" in column  # others come from the ortholog table
        if ours and column in table and name not in table and table.columns.is_unique:
            own = symbols if isinstance(symbols, Mapping) else symbols["sp2" in column]
            place = table.shape[1] if last else table.columns.get_loc(column) + 1
            table.insert(place, name, _looked_up(table[column], own))
    return table


def with_own_symbols(table: pd.DataFrame, symbols: Sequence[Symbols], of_second: pd.Series) -> pd.DataFrame:
    """As `with_symbols`, where rows are of either of two species. A ``partner`` is always of the second."""
    named = with_symbols(table, {**symbols[1], **symbols[0]})
    for column, name in _GENE_COLUMNS.items():
        if column in table and name in named and name not in table:
            first, second = (_looked_up(table[column], own) for own in symbols)
            named[name] = np.where(of_second | (column == "partner"), second, first)
    return named


def _looked_up(ids: pd.Series, symbols: Symbols) -> pd.Series | pd.Categorical:
    if not isinstance(ids.dtype, pd.CategoricalDtype):
        return ids.map(symbols.get).astype(object)
    distinct = pd.Categorical(ids.cat.categories.map(symbols.get))  # long tables of pairs stay at a few bytes a row
    return pd.Categorical.from_codes(np.append(distinct.codes, -1)[ids.array.codes], dtype=distinct.dtype)


def listed_symbols(genes: Iterable[str], symbols: Symbols, separator: str = ", ") -> str:
    return separator.join(symbols.get(gene, gene) for gene in genes)
