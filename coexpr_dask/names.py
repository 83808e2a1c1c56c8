"""The values that options take. This module imports nothing, so that the command line's help is instant."""

METHODS = ("pcc_mr", "pcc", "pcc_clr", "mi_clr", "mi_mr", "mi")
COR_METHODS = ("pearson", "spearman", "kendall", "bicor")
DTYPES = ("uint16", "float32")
TRANSFORMS = ("auto", "none", "log2", "log2cpm")
DECIMAL_MARKS = {"point": ".", "comma": ","}
DIAGONAL_RULES = ("mean", "na", "none")
P_ADJUST_METHODS = ("BH", "BY", "holm", "bonferroni", "none")
STRATEGIES = ("all_pairs", "strict", "best_hit", "max", "mean")
MULTICOPY_SPECIES = ("sp2", "sp1", "both")
MEASURES = (*COR_METHODS, "mi")
NORMALISATIONS = ("none", "mr", "clr")
NETWORK_TYPES = ("signed", "unsigned", "hybrid")
TOM_TYPES = ("signed", "unsigned")
TOM_DENOMINATORS = ("min", "mean")
MODULE_COR_METHODS = ("pearson", "bicor", "spearman")
