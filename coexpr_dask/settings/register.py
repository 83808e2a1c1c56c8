"""The register of analyses. An entry here gets a command, the runner's promises, and the contract test."""

import pkgutil
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from coexpr_dask.settings.fields import Settings


class Registration(NamedTuple):
    """Classes are given as module:name, so that a command imports only its own."""

    settings_path: str
    analysis_path: str
    summary: str

    @property
    def settings(self) -> "type[Settings]":
        return pkgutil.resolve_name(self.settings_path)


ANALYSES: dict[str, Registration] = {}


def register(command: str, settings: str, analysis: str, summary: str) -> None:
    ANALYSES[command] = Registration(settings, analysis, summary)


register(
    "demo",
    "coexpr_dask.settings.conservation:DemoSettings",
    "coexpr_dask.jobs.demo:DemoAnalysis",
    "Simulate two species, compare them, and say what was recovered.",
)
register(
    "compare",
    "coexpr_dask.settings.conservation:CompareSettings",
    "coexpr_dask.jobs.compare:CompareAnalysis",
    "Score how well each ortholog's co-expression is conserved.",
)
register(
    "split-half",
    "coexpr_dask.settings.conservation:SplitHalfSettings",
    "coexpr_dask.jobs.controls:SplitHalf",
    "Score one species against itself: the ceiling that sampling allows.",
)
register(
    "saturation",
    "coexpr_dask.settings.conservation:SaturationSettings",
    "coexpr_dask.jobs.controls:Saturation",
    "Show how the score rises with the number of samples.",
)
register(
    "compare-methods",
    "coexpr_dask.settings.conservation:CompareMethodsSettings",
    "coexpr_dask.jobs.controls:CompareMethods",
    "Score the 1:1 pairs under each measure and normalisation.",
)
register(
    "modules",
    "coexpr_dask.settings.modules:ModuleSettings",
    "coexpr_dask.jobs.modules:ModuleAnalysis",
    "Find co-expression modules (WGCNA), on all genes in one block.",
)
register(
    "preservation",
    "coexpr_dask.settings.preservation:PreservationSettings",
    "coexpr_dask.jobs.preservation:PreservationAnalysis",
    "Test whether modules hold in other data sets or species.",
)
register(
    "diff ztest",
    "coexpr_dask.settings.differential:ZTestSettings",
    "coexpr_dask.jobs.differential:DiffAnalysis",
    "Fisher's z-test: does the correlation differ?",
)
register(
    "diff dgca",
    "coexpr_dask.settings.differential:DGCASettings",
    "coexpr_dask.jobs.differential:DiffAnalysis",
    "DGCA: the z-test with classes and a permutation null.",
)
register(
    "diff magic",
    "coexpr_dask.settings.differential:MAGICSettings",
    "coexpr_dask.jobs.differential:DiffAnalysis",
    "MAGIC: strongly correlated in just one condition.",
)
register(
    "diff discordant",
    "coexpr_dask.settings.differential:DiscordantSettings",
    "coexpr_dask.jobs.differential:DiffAnalysis",
    "Discordant: a change between null, negative and positive.",
)
register(
    "diff codc",
    "coexpr_dask.settings.differential:CODCSettings",
    "coexpr_dask.jobs.differential:DiffAnalysis",
    "CODC: any change in dependence, by copulas.",
)
register(
    "diff moda",
    "coexpr_dask.settings.differential:MODASettings",
    "coexpr_dask.jobs.differential:DiffAnalysis",
    "MODA: modules that are specific or conserved.",
)
register(
    "signatures",
    "coexpr_dask.settings.signatures:SignatureSettings",
    "coexpr_dask.jobs.signatures:SignatureAnalysis",
    "Choose the related genes from which NMF best predicts the targets.",
)
register(
    "cells",
    "coexpr_dask.settings.cells:CellSettings",
    "coexpr_dask.jobs.cells:CellAnalysis",
    "Find each cell group's module, regulators and drugs.",
)
register(
    "ingest",
    "coexpr_dask.settings.networks:IngestSettings",
    "coexpr_dask.jobs.ingest:Ingest",
    "Read an expression table into a store.",
)
register(
    "similarity",
    "coexpr_dask.settings.networks:SimilaritySettings",
    "coexpr_dask.jobs.stores:BuildSimilarity",
    "Build one species' network: a genes x genes store.",
)
register(
    "edges",
    "coexpr_dask.settings.networks:EdgeSettings",
    "coexpr_dask.jobs.edges:WriteEdges",
    "Write a network's strongest edges to a file.",
)
