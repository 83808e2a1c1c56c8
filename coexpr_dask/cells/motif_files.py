"""cisTarget's files: rankings of all genes for each motif, and the regulators that bind each motif."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.dataset
from numpy.typing import NDArray

from coexpr_dask.blocks.locations import is_location
from coexpr_dask.errors import InputError, examples
from coexpr_dask.io.ids import Renaming
from coexpr_dask.io.records import read_records
from coexpr_dask.io.table import Body, Table, existing_file
from coexpr_dask.io.text import parse_number, simplify, trim

_ID_COLUMNS = ("motifs", "tracks")
_ARROW_ENDINGS = (".feather", ".arrow", ".parquet")
_MOST_QVALUE = 0.001


class Rankings:
    """Only the header is read until some genes are asked for."""

    def __init__(self, source: Any, renaming: Renaming) -> None:
        self._source, self.name = source, str(source) if is_location(source) else "the rankings"
        self._table = None
        if not is_location(source):
            self._source = source.reset_index() if source.index.name in _ID_COLUMNS else source
            self._columns = list(map(str, self._source.columns))
        elif existing_file(source).suffix.lower() in _ARROW_ENDINGS:
            self._columns = self._with_arrow(lambda file: file.physical_schema.names)
        else:
            self._table = Table(source)
            self._header = self._table.header(_ID_COLUMNS)
            self._columns = self._header.cells
        ids = [place for place, name in enumerate(self._columns) if simplify(name) in _ID_COLUMNS]
        if not ids:
            raise InputError(f"{self.name} has no column named motifs or tracks. It has {examples(self._columns)}.")
        self._id_column = ids[0]
        places = [place for place, name in enumerate(self._columns) if name and place not in ids]
        self.n_genes = len(places)
        self.places = dict(zip(renaming(trim(self._columns[place] for place in places)), places, strict=True))

    def read(self, genes: Collection[str]) -> pd.DataFrame:
        """Return motifs x those of ``genes`` that are ranked."""
        present = [gene for gene in genes if gene in self.places]
        places = [self.places[gene] for gene in present]
        values: NDArray[Any]
        if self._table:
            batches = list(self._table.batches(Body(self._header.line, self._columns, [self._id_column], places)))
            motifs = [motif for batch in batches for motif in batch.texts[0]]
            values = np.concatenate([np.empty((0, len(places))), *(batch.numbers for batch in batches)])
        else:
            if is_location(self._source):
                names = [self._columns[place] for place in (self._id_column, *places)]
                frame = self._with_arrow(lambda file: file.to_table(columns=names).to_pandas())
            else:
                frame = self._source.iloc[:, [self._id_column, *places]]
            motifs, values = frame.iloc[:, 0].astype(str).tolist(), frame.iloc[:, 1:].to_numpy()
        numeric = values.dtype.kind in "iuf" or not values.size
        if not (motifs and numeric and ((values >= 0) & (values < self.n_genes) & (values % 1 == 0)).all()):
            raise InputError(
                f"{self.name}: each motif's row must rank the {self.n_genes:,} genes from 0. Use the whole "
                "'rankings' database, not the 'scores' one or a part of it."
            )
        return pd.DataFrame(values.astype(np.int32), trim(motifs), present)

    def _with_arrow(self, read: Any) -> Any:
        path = existing_file(self._source)
        kind = pyarrow.dataset.ParquetFileFormat if path.suffix.lower() == ".parquet" else pyarrow.dataset.IpcFileFormat
        try:
            with path.open("rb") as stream:
                return read(kind().make_fragment(stream))
        except (pyarrow.ArrowException, OSError) as error:
            raise InputError(f"{self.name}: this is not a whole Feather v2 or Parquet file ({error}).") from None


def read_annotations(source: Any, renaming: Renaming) -> dict[str, set[str]]:
    """Return each regulator's motifs. A row that gives no q-value or identity counts as a direct annotation."""
    needed = {"motif_id": ["motif"], "gene_name": ["tf"]}
    name, table = read_records(source, "the annotations", needed, ["motif_similarity_qvalue", "orthologous_identity"])
    for column in table.columns[2:]:
        numbers = {cell: parse_number(cell.replace(",", ".")) for cell in table[column].unique()}
        if unclear := [cell for cell, number in numbers.items() if number is None]:
            raise InputError(f"{name}: {column} holds {examples(unclear)}, which is not a number.")
        values = table[column].map(numbers).astype(float)
        table = table[~(values > _MOST_QVALUE if column == "motif_similarity_qvalue" else values < 0)]
    return table["motif_id"].groupby(np.array(renaming(table["gene_name"]), object)).agg(set).to_dict()
