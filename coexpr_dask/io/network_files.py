"""Edge lists as TSV, Parquet or GraphML."""

import filecmp
import gzip
from pathlib import Path
from xml.sax.saxutils import quoteattr

import pandas as pd

from coexpr_dask.blocks.files import PathLike, local_path, replacing
from coexpr_dask.errors import InputError, StoreError
from coexpr_dask.io.results import write_tsv

_ENDINGS = (".tsv", ".txt", ".tsv.gz", ".parquet", ".graphml")


def check_edge_file(path: PathLike) -> Path:
    place = local_path(path)
    if not place.name.lower().endswith(_ENDINGS) or place.is_dir():
        raise InputError(f"{path}: the name of an edge file must end in one of {', '.join(_ENDINGS)}.")
    return place


def write_edges(edges: pd.DataFrame, path: PathLike, *, overwrite: bool = False) -> None:
    """Write the result of `Similarity.edges`, in the format that the name's ending says."""
    place = check_edge_file(path)
    place.parent.mkdir(parents=True, exist_ok=True)
    ending = place.suffix.lower()
    with replacing(place) as partial:
        if ending == ".parquet":
            edges.to_parquet(partial, index=False)
        elif ending == ".graphml":
            _write_graphml(edges, partial)
        elif ending == ".gz":
            with partial.open("wb") as file, gzip.GzipFile("", "wb", 1, file, mtime=0) as packed:  # the same each time
                write_tsv(edges, packed)
        else:
            write_tsv(edges, partial)
        if place.exists() and not overwrite and not filecmp.cmp(place, partial, shallow=False):
            raise StoreError(f"{path} exists and holds something else. Choose another name, or use --overwrite.")


def _write_graphml(edges: pd.DataFrame, path: Path) -> None:
    nodes = {gene: quoteattr(gene) for gene in sorted({*edges["gene"].unique(), *edges["partner"].unique()})}
    with path.open("w", encoding="utf-8") as file:
        file.write(
            '<?xml version="1.0" encoding="UTF-8"?>\n<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n'
            '<key id="similarity" for="edge" attr.name="similarity" attr.type="double"/>\n'
            f'<graph edgedefault="{"directed" if "rank" in edges else "undirected"}">\n'
        )
        file.writelines(f"<node id={name}/>\n" for name in nodes.values())
        file.writelines(
            f'<edge source={nodes[gene]} target={nodes[partner]}><data key="similarity">{value:.7g}</data></edge>\n'
            for gene, partner, value in zip(edges["gene"], edges["partner"], edges["similarity"], strict=True)
        )
        file.write("</graph>\n</graphml>\n")
