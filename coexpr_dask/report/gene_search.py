"""What the report's search knows of every gene: its names, its scores and its top partners, packed to stay small."""

import base64
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, DTypeLike

from coexpr_dask.blocks.engine import Engine
from coexpr_dask.conservation.comparison import PairResult
from coexpr_dask.conservation.partners import TOP
from coexpr_dask.conservation.result import Comparison
from coexpr_dask.io.orthologs import GENES
from coexpr_dask.report.page import Section
from coexpr_dask.similarity.network import Similarity

MOST_BYTES = 7_000_000  # which leaves three for the rest of the page
_FEWEST_PARTNERS = 3
_GAP = -32768  # scores are whole thousandths


def gene_section(comparison: Comparison) -> Section:
    """If the data would be too large, partners are cut first, and then the comparisons without the first species."""
    if not comparison.top_partners:
        comparison.find_top_partners(Engine())
    networks = comparison.similarities
    species = [_names(name, network) for name, network in networks.items()]
    index = np.dtype("<u2" if max(network.shape[0] for network in networks.values()) < 1 << 16 else "<u4")
    room = MOST_BYTES - sum(len(text) + 3 for one in species for text in (*one["genes"], *one["symbols"]))
    pairs, pair_bytes = comparison.pairs, 4 / 3 * (2 * index.itemsize + 6)
    text = "Type an id or a symbol, and click the gene to see its scores and partners."
    if pair_bytes * sum(len(pair.conservation) for pair in pairs) > room:
        pairs = [pair for pair in pairs if pair.species[0] == species[0]["name"]]
        text += (
            f" To keep this file small, it has only each gene's best pair, in comparisons with {species[0]['name']}."
        )
    scores = [_scores(pair, networks, index, pairs is not comparison.pairs) for pair in pairs]
    room -= sum(len(value) for one in scores for value in one.values() if isinstance(value, str))
    a_partner = 4 / 3 * index.itemsize * sum(map(len, comparison.top_partners.values()))
    top = min(int(room // a_partner) - 1, *(found.shape[1] - 1 for found in comparison.top_partners.values()))
    top = top if top >= _FEWEST_PARTNERS else 0
    if top < TOP:
        text += f" It has room for {top or 'no'} partners a gene; the command partners lists more."
    for one in species:
        one["partners"] = _packed(comparison.top_partners[one["name"]][:, : top + 1 if top else 0], index)
    data = {"species": species, "pairs": scores, "top": top, "indexBytes": index.itemsize}
    return Section("Find a gene", [text], genes=data)


def _names(name: str, network: Similarity) -> dict[str, Any]:
    genes = network.all_ids
    symbols = [network.symbols.get(gene, "") for gene in genes] if network.symbols else []
    left_out = [[reason, len(genes)] for reason, genes in network.left_out.items()]
    return {"name": name, "genes": genes, "symbols": symbols, "size": network.shape[0], "leftOut": left_out}


def _scores(pair: PairResult, networks: dict[str, Similarity], index: np.dtype[Any], best_only: bool) -> dict[str, Any]:
    table = pair.conservation.filter([*GENES, "CCS", "genome_logORS", "padj"])
    if pair.candidates is not None:
        table = pair.candidates[[*GENES, "CCS"]].merge(table.drop(columns="CCS"), how="left")
    table = table.sort_values("CCS", ascending=False, kind="stable")
    if best_only:
        table = table[~table.duplicated("gene_sp1") | ~table.duplicated("gene_sp2")]
    packed: dict[str, Any] = {"species": [list(networks).index(name) for name in pair.species]}
    for column, name in zip(GENES, pair.species, strict=True):
        packed[column] = _packed(networks[name].genes.get_indexer(table[column]), index)
    table["padj"] = np.log10(table["padj"].clip(lower=1e-30)) if "padj" in table else np.nan
    for column in ("CCS", "genome_logORS", "padj"):
        values = table.get(column, pd.Series(np.nan, table.index))
        packed[column] = _packed((1000 * values).round().fillna(_GAP), "<i2")
    return packed


def _packed(values: ArrayLike, dtype: DTypeLike) -> str:
    return base64.b64encode(np.asarray(values).astype(dtype).tobytes()).decode()
