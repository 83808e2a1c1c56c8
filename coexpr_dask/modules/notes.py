"""What the log and the report say of a search: how much the check removed, and why a result may be of no use."""

import pandas as pd

from coexpr_dask.io.scale import BY_DEPTH

_FEW_SAMPLES, _NEARLY_ALL = 20, 0.8


def label_counts(wgcna: pd.Series, checked: pd.Series) -> dict[str, dict[str, int]]:
    """Count modules and assigned genes before the check and after it, for run.json."""
    assigned = {"original": wgcna[wgcna > 0], "kept": checked[checked > 0]}
    return {
        "modules": {when: labels.nunique() for when, labels in assigned.items()},
        "genes": {when: len(labels) for when, labels in assigned.items()},
    }


def describe_check(counts: dict[str, dict[str, int]]) -> str:
    modules, genes = (f"{counts[name]['kept']:,} of {counts[name]['original']:,}" for name in ("modules", "genes"))
    text = f"The check against chance kept {modules} WGCNA modules and {genes} assigned genes."
    for name, what in (("traits", "Links to traits"), ("gene_sets", "Enriched gene sets")):
        if one := counts.get(name):  # shuffles can also find more
            text += f" {what}: {one['kept']:,}. The tests of --original would give these modules {one['original']:,}."
    return text


def advice(labels: pd.Series, wgcna: pd.Series, checked: pd.Series, n_samples: int, transform: str) -> str:
    """Give the likely cause and what to try, if there is no module or one has nearly all genes."""
    if not wgcna.any():
        return (
            "WGCNA found no module. Either no genes vary together, or the power is too high or the smallest module "
            "too large: try a lower --power or --min-module-size."
        )
    if not checked.any():
        cause = "The genes seem to vary independently, or together only through one sample, zeros or sequencing depth."
        remedy = "Look for an outlier among the report's samples, and leave out weak genes with --min-expression."
        if n_samples < _FEW_SAMPLES:
            cause = f"With {n_samples} samples, even real modules are hard to tell from chance."
            remedy = f"Use {_FEW_SAMPLES} samples or more, or fewer genes (--min-expression)."
        return f"No module is stronger than chance would make it. {cause} {remedy} WGCNA's labels are in wgcna_module."
    if not labels.any():
        return "No gene reaches --min-kme. Try a lower one."
    share = labels[labels > 0].value_counts().max() / len(labels)
    if share < _NEARLY_ALL:
        return ""
    scaling = (
        ""
        if transform in (*BY_DEPTH, "log2, by size factors")
        else "The samples may be unnormalised: normalise them first, or give counts with --transform log2norm. "
    )
    return (
        f"One module holds {share:.0%} of the genes, so one difference between the samples outweighs all others. "
        f"{scaling}If its eigengene follows a batch or a tissue, use --batch or --center-by; if an outlier, "
        "--outlier-sd or --drop-samples. Otherwise try a higher --power or a lower --merge-cut-height."
    )
