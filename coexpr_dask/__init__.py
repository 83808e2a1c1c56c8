"""Gene co-expression analysis at whole-genome size. Names are imported when first used."""

import importlib
from typing import Any

from coexpr_dask._version import __version__

_HOMES = {
    "errors": "CoexprError InputError StoreError DamagedStoreError ResourceError",
    "simulate.species": "simulate_species",
    "simulate.modules": "simulate_modules",
    "simulate.conditions": "simulate_conditions",
    "io.ingest": "ingest read_expression",
    "io.expression": "Expression",
    "io.orthologs": "read_orthologs",
    "similarity.api": "calculate_similarity calculate_pcc_mr calculate_mi_clr open_similarity",
    "similarity.network": "Similarity",
    "similarity.cache": "cache_list cache_clear",
    "conservation.ccs": "calculate_ccs",
    "conservation.ors": "calculate_ors test_ors_significance summarize_conservation",
    "conservation.multicopy": "handle_multicopy_orthologs collapse_orthologs",
    "conservation.controls": "split_half saturation compare_methods",
    "conservation.comparison": "Comparison",
    "report.conservation_figures": "plot_logors plot_ccs_background plot_by_type plot_by_copy_number "
    "plot_pair plot_species plot_split_half plot_saturation plot_methods",
    "modules.preparation": "size_factors balanced_samples",
    "modules.result": "Modules module_eigengenes",
    "modules.overlap": "module_overlap match_modules",
    "modules.annotation": "module_traits module_enrichment module_conservation",
    "report.module_figures": "plot_soft_threshold plot_dendrogram plot_eigengenes plot_module_traits "
    "plot_precision_recall plot_enrichment",
    "jobs.modules": "find_modules prepare_expression pick_soft_threshold calculate_tom",
    "differential.result": "Differences",
    "report.differential_figures": "plot_correlations plot_classes plot_rewired plot_gene_pair plot_cut_heights",
    "jobs.differential": "compare_conditions diff_ztest diff_dgca diff_magic diff_discordant diff_codc diff_moda",
    "simulate.signatures": "simulate_signatures",
    "signatures.result": "Signatures",
    "signatures.nmf": "masked_nmf",
    "report.signature_figures": "plot_selection plot_loadings plot_activities",
    "jobs.signatures": "find_signatures",
    "simulate.cells": "simulate_cells",
    "cells.modules": "CellModules cell_modules",
    "cells.regulation": "infer_regulation",
    "cells.motifs": "motif_enrichment prune_by_motifs",
    "cells.drugs": "find_drugs",
    "cells.result": "CellNetworks",
    "report.cell_figures": "plot_module_groups plot_network",
    "jobs.cells": "cell_networks representative_cells",
    "jobs.compare": "compare plan_comparison",
}
_HOME_OF = {name: module for module, names in _HOMES.items() for name in names.split()}
__all__ = ["__version__", *_HOME_OF]


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOME_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
