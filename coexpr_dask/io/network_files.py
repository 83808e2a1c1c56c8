"""Edge lists as TSV, Parquet or GraphML."""

import gzip
import io
from collections.abc import Iterator
from pathlib import Path
from xml.sax.saxutils import quoteattr

import pandas as pd

from coexpr_dask.blocks.files import read_file, write_file
from coexpr_dask.blocks.locations import PathLike, locate
from coexpr_dask.errors import InputError, StoreError
from coexpr_dask.io.tsv import write_tsv

_ENDINGS = (".tsv", ".txt", ".tsv.gz", ".parquet", ".graphml")


def check_edge_file(path: PathLike) -> Path:
    place = locate(path)
    if not place.name.lower().endswith(_ENDINGS) or place.is_dir():
        raise InputError(f"{path}: the name of an edge file must end in one of {', '.join(_ENDINGS)}.")
    return place


def write_edges(edges: pd.DataFrame, path: PathLike, *, overwrite: bool = False) -> None:
    """Write the result of `Similarity.edges`, in the format that the name's ending says."""
    place = check_edge_file(path)
    ending = place.suffix.lower()
    buffer = io.BytesIO()
    if ending == ".parquet":
        edges.to_parquet(buffer, index=False)
    elif ending == ".graphml":
        buffer.writelines(line.encode() for line in _graphml(edges))
    elif ending == ".gz":
        with gzip.GzipFile("", "wb", 1, buffer, mtime=0) as packed:  # the same bytes each time
            write_tsv(edges, packed)
    else:
        write_tsv(edges, buffer)
    if place.exists() and not overwrite and read_file(place).data != buffer.getbuffer():
        raise StoreError(f"{path} exists and holds something else. Choose another name, or use --overwrite.")
    write_file(place, buffer.getvalue())


def _graphml(edges: pd.DataFrame) -> Iterator[str]:
    nodes = {gene: quoteattr(gene) for gene in sorted({*edges["gene"].unique(), *edges["partner"].unique()})}
    yield '<?xml version="1.0" encoding="UTF-8"?>\n<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n'
    yield '<key id="similarity" for="edge" attr.name="similarity" attr.type="double"/>\n'
    yield f'<graph edgedefault="{"directed" if "rank" in edges else "undirected"}">\n'
    yield from (f"<node id={name}/>\n" for name in nodes.values())
    for gene, partner, value in zip(edges["gene"], edges["partner"], edges["similarity"], strict=True):
        yield f'<edge source={nodes[gene]} target={nodes[partner]}><data key="similarity">{value:.7g}</data></edge>\n'
    yield "</graph>\n</graphml>\n"
