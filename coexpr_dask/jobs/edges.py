"""Export a network's edges, or those of one module or one list of genes, with a table of their nodes."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from coexpr_dask.blocks.locations import locate, paths_among
from coexpr_dask.errors import InputError, examples
from coexpr_dask.io.gene_lists import read_gene_list
from coexpr_dask.io.ids import Renaming
from coexpr_dask.io.network_files import check_edge_file, genes_of, write_edges
from coexpr_dask.io.symbols import taking_symbols, with_symbols
from coexpr_dask.modules.labels import hubs_of, module_name, module_table, read_modules, with_colors
from coexpr_dask.runs.result import Analysis, Loaded, Needs
from coexpr_dask.settings.networks import EdgeSettings
from coexpr_dask.similarity.edges import edge_list_bytes, edge_tasks, find_edges
from coexpr_dask.similarity.network import as_similarity
from coexpr_dask.similarity.subnetwork import gather

log = logging.getLogger(__name__)

_BYTES_AN_EDGE_FOUND = 12  # held while tasks find more


class WriteEdges(Analysis[EdgeSettings, str]):
    def load(self) -> Loaded:
        self.file, self.network = check_edge_file(self.settings.file or ""), as_similarity(self.settings.network)
        self.modules = self._modules()
        self.nodes = self._nodes()
        self.is_part = self.settings.module is not None or self.settings.genes is not None
        self.node_file = self._node_file()
        for file in {self.file, self.node_file}.intersection([*self.context.inputs, *paths_among(self.modules)]):
            raise InputError(f"{file} is an input, and this run would replace it. Use another --out or --nodes.")
        settings, n = self.settings, len(self.nodes)
        self.top = settings.top or (10 if settings.threshold is None and not self.is_part else None)
        self.most = min(settings.max_edges, n * min(self.top, n - 1) if self.top else n * (n - 1) // 2)
        self.likely = self.most if settings.threshold is None else self.most // 4
        found = _BYTES_AN_EDGE_FOUND * self.most
        room = max(
            edge_list_bytes(self.most) - found,
            edge_tasks(self.network.matrix, self.top, self.engine)[1] * (not self.top and not self.is_part),
        )
        what = f"up to {self.most:,} edges (--max-edges)"
        self.engine.reserve(found, what, room=room, likely=self.likely / max(1, self.most))
        return Loaded(self.network.attrs["key"], [{"source": str(self.network.path), "n_genes": n}])

    def _modules(self) -> Any:
        """Return the modules that were given or, for the TOM of a run, that run's."""
        place, source = self.network.path, self.settings.modules
        if source is None and place.name == "tom.zarr" and (place.parent / "modules.tsv").is_file():
            source = place.parent
        return module_table(source)

    def _nodes(self) -> pd.DataFrame:
        """Return the genes to export, in the store's order, with all that is known of them."""
        settings, network = self.settings, self.network
        renaming = taking_symbols(Renaming(), network.symbols, network.genes)
        nodes, source = pd.DataFrame({"gene": network.genes}), self.modules
        if source is not None:
            labels = read_modules(source, network.genes, renaming)
            grey = 0 if labels["module"].dtype.kind == "i" else "grey"
            nodes = with_colors(
                labels.reindex(network.genes).fillna({"module": grey}).astype(labels.dtypes).reset_index()
            )
            if "kME" in nodes:
                nodes["hub"] = nodes.index.isin(hubs_of(nodes).index)
        if settings.module is not None:
            if source is None:
                raise InputError("--module needs the modules: give --modules with their folder or table.")
            names = nodes.filter(["module", "color"]).astype(str)
            if not (inside := (names == str(settings.module)).any(axis=1)).any():
                known = examples(map(module_name, sorted(set(nodes["module"]))), 12)
                raise InputError(f"There is no module {settings.module}. There are: {known}")
            nodes = nodes[inside]
        if settings.genes is not None:
            listed = read_gene_list(settings.genes, "the genes", network.genes, renaming)
            if absent := pd.Index(listed).difference(network.genes).tolist():
                log.warning("%d genes are not in the network: %s", len(absent), examples(absent, 8))
            nodes = nodes[nodes["gene"].isin(listed)]
        if len(nodes) < 2:
            raise InputError("Fewer than two genes were chosen, so there are no edges.")
        return with_symbols(nodes, network.symbols)

    def _node_file(self) -> Path | None:
        if self.settings.nodes is not None:
            if not (place := locate(self.settings.nodes)).name.lower().endswith((".tsv", ".txt")) or place == self.file:
                raise InputError("--nodes must be a file of its own that ends in .tsv.")
            return place
        if self.is_part and self.file.suffix.lower() != ".graphml":
            return self.file.with_name(Path(self.file.name.removesuffix(".gz")).stem + ".nodes.tsv")
        return None

    def needs(self) -> Needs:
        sorting = edge_list_bytes(self.likely) - _BYTES_AN_EDGE_FOUND * self.likely
        return Needs([0 if self.is_part else edge_tasks(self.network.matrix, self.top, self.engine)[1]], sorting)

    def compute(self) -> str:
        settings, network, places = self.settings, self.network, self.nodes.index.to_numpy()
        scratch, threshold = self.context.scratch, settings.threshold
        matrix = gather(network.matrix, places, scratch / "part", self.engine) if self.is_part else network.matrix
        stored = matrix, network.encoding, network.genes[places], np.argsort(np.argsort(network.id_order[places]))
        threshold = -np.inf if threshold is None and not self.top else threshold
        edges = find_edges(*stored, self.top, threshold, settings.max_edges, self.engine)
        edges, nodes = with_symbols(edges, network.symbols, last=True), self.nodes.sort_values("gene")
        if not self.is_part:
            nodes = nodes[nodes["gene"].isin(genes_of(edges))]
        tables = {self.file: edges} | ({self.node_file: nodes} if self.node_file else {})
        for file in sorted(tables, key=lambda file: not file.exists()):  # a refusal comes before anything is written
            write_edges(tables[file], file, nodes, overwrite=settings.overwrite, scratch=scratch)
        beside = f", and their {len(nodes):,} nodes in {self.node_file.name}" if self.node_file else ""
        return f"{len(edges):,} edges are in {settings.file}{beside}."
