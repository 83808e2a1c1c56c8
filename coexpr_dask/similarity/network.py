"""The handle on a finished similarity store."""

import difflib
import html
from collections.abc import Sequence
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from coexpr_dask.blocks.engine import Engine, Resources
from coexpr_dask.blocks.lazy import Decode, lazy_array
from coexpr_dask.blocks.locations import PathLike, is_location, locate
from coexpr_dask.blocks.matrix import TiledMatrix
from coexpr_dask.blocks.scratch import Scratch
from coexpr_dask.blocks.store import Store
from coexpr_dask.errors import InputError, StoreError, examples
from coexpr_dask.io.symbols import find_gene, label, with_symbols
from coexpr_dask.settings.networks import EdgeSettings
from coexpr_dask.similarity.encoding import Encoding

if TYPE_CHECKING:
    import xarray

KIND = "similarity"
DIMENSIONS = ("gene", "partner")


def draft_similarity(path: Path, genes: Sequence[str], **attrs: Any) -> Store:
    store = Store.draft(path, KIND, ["similarity", "rank", *DIMENSIONS], n_genes=len(genes), **attrs)
    store.write_labels(dict.fromkeys(DIMENSIONS, genes))
    return store


class Similarity:
    """A genes x genes matrix on disk. Nothing is read until it is asked for, and every read is checked."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.attrs = store.attrs
        self.encoding = Encoding(store.attrs["dtype"], *(store.attrs["value_range"] or (-np.inf, np.inf)))
        self.genes = pd.Index(store.read_labels("gene"), name="gene")  # in the store's order
        self.symbols: dict[str, str] = store.attrs.get("symbols", {})  # by gene; a run may give its own
        self.scratch: Scratch | None = None  # set where the store should live only as long as this handle

    @classmethod
    def open(cls, path: Path) -> "Similarity":
        return cls(Store.open(path, KIND))

    @property
    def path(self) -> Path:
        return self.store.path

    @property
    def matrix(self) -> TiledMatrix:
        return self.store.matrix("similarity")

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape

    @property
    def left_out(self) -> dict[str, list[str]]:
        """The genes of the input that are not in the network, by reason."""
        return self.attrs["left_out"]

    @property
    def all_ids(self) -> list[str]:
        """The network's genes, and then those that were left out, reason by reason."""
        return [*self.genes, *chain(*self.left_out.values())]

    @cached_property
    def levels(self) -> pd.DataFrame | None:
        """Each gene's mean and SD, and whether it is weakly expressed. Stores from 0.2.0 have none."""
        return pd.DataFrame(self.attrs["levels"], self.genes) if "levels" in self.attrs else None

    @cached_property
    def id_order(self) -> NDArray[np.int64]:
        """Each gene's place among the sorted ids. It breaks ties, so that the store's order never does."""
        return np.argsort(np.argsort(self.genes.to_numpy(object)))

    def position(self, gene: str) -> int:
        """Return a gene's place in the store, given its id or its symbol."""
        gene = str(gene)
        if gene not in self.genes:
            gene = find_gene(gene, self.all_ids, self.symbols) or gene
        if gene in self.genes:
            return int(self.genes.get_loc(gene))
        if reason := next((reason for reason, genes in self.left_out.items() if gene in genes), None):
            raise InputError(f"{label(gene, self.symbols)} was left out of {self.path}: {reason}.")
        similar = difflib.get_close_matches(gene, [*self.genes, *self.symbols.values()], cutoff=0.8) or self.genes
        raise InputError(f"{self.path} has no gene {gene!r}. Its ids are like {examples(similar)}.")

    def ranking(self, gene: str) -> pd.Series:
        """Return one gene's similarity to every other gene, best first."""
        row = self.row(gene)
        order = np.lexsort((self.id_order, -row.to_numpy()))
        return row.iloc[order[order != self.position(gene)]]

    def row(self, gene: str) -> pd.Series:
        """Read one gene's similarity to every gene."""
        stored = self.matrix.read(np.array([self.position(gene)]))[0]
        return pd.Series(self.encoding.decode(stored), self.genes.rename("partner"), name="similarity")

    def neighbors(self, gene: str, top: int = 20) -> pd.DataFrame:
        """Return the ``top`` genes most similar to ``gene``, best first: gene, partner, similarity and rank."""
        if top < 1:
            raise InputError(f"top must be 1 or more; got {top}.")
        best = self.ranking(gene).head(top)
        columns = {"partner": best.index.rename(None), "similarity": best.to_numpy(), "rank": np.arange(len(best)) + 1}
        table = pd.DataFrame({"gene": self.genes[self.position(gene)], **columns})
        return with_symbols(table, self.symbols, last=True)

    def edges(
        self,
        top: int | None = None,
        threshold: float | None = None,
        *,
        max_edges: int = EdgeSettings.max_edges,
        **resources: Unpack[Resources],
    ) -> pd.DataFrame:
        """Return an edge list, in one pass over the store.

        ``top`` gives each gene's best partners with their rank, so a mutual pair appears from both sides.
        ``threshold`` alone gives every pair at or above it once; with ``top`` it drops the weaker partners.
        """
        from coexpr_dask.similarity.edges import find_edges  # it loads Numba, which reading a store does not need

        asked = EdgeSettings(self, top=top, threshold=threshold, max_edges=max_edges)
        top, threshold, max_edges, engine = asked.top, asked.threshold, asked.max_edges, Engine(**resources)
        table = find_edges(self.matrix, self.encoding, self.genes, self.id_order, top, threshold, max_edges, engine)
        return with_symbols(table, self.symbols, last=True)

    def to_xarray(self) -> "xarray.DataArray":
        """Return a Dask-backed ``similarity(gene, partner)``."""
        return self._labelled("similarity", self.encoding.decode)

    def ranks(self) -> "xarray.DataArray":
        """Return a Dask-backed ``rank(gene, partner)``: the partner's rank in the gene's row, from 1."""
        if not self.attrs["keep_ranks"]:
            raise StoreError(f"{self.path} has no ranks. Build it with keep_ranks=True (--keep-ranks).")
        return self._labelled("rank", np.array)

    def to_pandas(self) -> pd.DataFrame:
        """Load the whole matrix, at 4 bytes a pair."""
        return self.to_xarray().to_pandas()

    def describe(self) -> dict[str, Any]:
        shown = (
            "method",
            "measure",
            "normalisation",
            "n_bins",
            "power",
            "transform",
            "dtype",
            "block_size",
            "input_digest",
        )
        sizes = {"genes": self.shape[0], "samples": self.attrs["n_samples"]}
        left_out = {"genes left out": sum(map(len, self.left_out.values()))}
        return sizes | left_out | {name: self.attrs[name] for name in shown if name in self.attrs}

    def _labelled(self, name: str, decode: Decode) -> "xarray.DataArray":
        import xarray

        values = lazy_array(self.store.matrix(name), partial(_decode, decode, self.scratch))
        genes = self.genes.to_numpy(object)
        return xarray.DataArray(values, {"gene": genes, "partner": genes}, ("gene", "partner"), name)

    def __repr__(self) -> str:
        method = f"{self.attrs['method']} ({self.attrs['measure']})"
        return f"<Similarity: {self.shape[0]:,} genes, {method}, at {self.path}>"

    def _repr_html_(self) -> str:
        facts = self.describe() | {"path": self.path}
        rows = "".join(f"<tr><th>{name}</th><td>{html.escape(str(value))}</td></tr>" for name, value in facts.items())
        return f"<table><caption>Similarity store</caption>{rows}</table>"


def open_similarity(path: PathLike) -> Similarity:
    """Open a finished network.

    Parameters
    ----------
    path
        Of its store, or a URL.

    Returns
    -------
    Similarity
        A lazy handle on it.
    """
    return Similarity.open(locate(path))


def as_similarity(source: Any) -> Similarity:
    if isinstance(source, Similarity):
        return source
    if is_location(source):
        return open_similarity(source)
    raise InputError(f"Expected a similarity from calculate_pcc_mr, or its store's path; got {type(source).__name__}.")


def _decode(decode: Decode, keep_alive: Scratch | None, stored: NDArray[Any]) -> NDArray[Any]:
    """A graph that holds this holds the scratch folder, so an array can outlive its handle."""
    return decode(stored)
