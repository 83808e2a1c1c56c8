"""What modules are called, and reading each gene's module from a table or from the folder of a run."""

import json
from collections.abc import Collection
from functools import cache
from importlib import resources
from typing import Any

import pandas as pd

from coexpr_dask.blocks.locations import is_location, locate
from coexpr_dask.errors import InputError, examples
from coexpr_dask.io.gene_tables import read_gene_table
from coexpr_dask.io.ids import Renaming
from coexpr_dask.io.text import MISSING, parse_number, simplify

GREY = (0, "grey")  # among numbers, and among names
HUBS = 10
_UNASSIGNED = {"0", "grey", "gray", "megrey", "m0", "me0", "module0", "unassigned", "none"}
_HEADERS = (
    *("module", "modules", "modulelabel", "label", "labels", "modulecolor", "modulecolors", "color", "colors"),
    *("colour", "modulecolour", "mergedcolors", "cluster"),
)


@cache
def _color_names() -> list[str]:
    return (resources.files(__package__) / "colors.txt").read_text("utf-8").split()


def module_color(label: int) -> str:
    """Return WGCNA's name for a label. Past the last colour they repeat, with a number."""
    names = _color_names()
    round_number, place = divmod(label - 1, len(names) - 1)
    return names[label] if label < len(names) else f"{names[place + 1]}.{round_number}"


def module_name(label: Any) -> str:
    """Return what figures call a module: its number and its colour, as the tables have them."""
    return label if isinstance(label, str) else f"{label} {module_color(label)}"


def with_colors(table: pd.DataFrame) -> pd.DataFrame:
    if "module" in table and "color" not in table and table["module"].dtype.kind in "iu":
        table = table.copy(deep=False)
        colors = {label: module_color(label) for label in table["module"].unique()}
        table.insert(table.columns.get_loc("module") + 1, "color", table["module"].map(colors))
    return table


def hubs_of(genes: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of each module's genes of largest kME, which in an unsigned network may be negative."""
    ranked = genes[~genes["module"].isin(GREY)].dropna(subset="kME")
    ranked = ranked.iloc[(-ranked["kME"].abs()).argsort(kind="stable")].sort_values("module", kind="stable")
    return ranked.groupby("module").head(HUBS)


def module_table(source: Any) -> Any:
    """Return the table of a run of modules, given the run or its folder. Any other source is returned as it is."""
    if is_location(source) and locate(source).is_dir():
        if not (locate(source) / "modules.tsv").is_file():
            raise InputError(f"{source} has no modules.tsv. Give the folder of a run of modules, or a table.")
        return locate(source) / "modules.tsv"
    return source.genes if isinstance(getattr(source, "genes", None), pd.DataFrame) else source


def read_modules(source: Any, genes: Collection[str], renaming: Renaming) -> pd.DataFrame:
    """Return each listed gene's ``module``, a number or else a name, and its ``kME`` if the table has one."""
    name, table = read_gene_table(module_table(source), "the modules", genes, renaming)
    headers = list(map(simplify, table.columns))
    place = next((headers.index(header) for header in _HEADERS if header in headers), 0 if len(headers) == 1 else None)
    if place is None:
        raise InputError(f"{name}: it is not clear which column holds the modules. Give it the header 'module'.")
    table = table[table.index.isin(genes) | table.iloc[:, place].duplicated(keep=False)]  # not a total or a remark
    labels = table.iloc[:, place]
    grey = labels.isin(MISSING) | labels.map(simplify).isin(_UNASSIGNED) | (labels == "-1")
    numbers = pd.to_numeric(labels.mask(grey, "0"), errors="coerce")
    if numbers.notna().all() and ((numbers % 1 != 0) | (numbers < 0)).any():
        raise InputError(f"{name} holds {examples(labels[numbers % 1 != 0])} as modules. Give whole numbers or names.")
    if 0 < numbers.isna().sum() < len(labels[~grey]) / 10:
        raise InputError(f"{name} numbers its modules, but also has {examples(labels[numbers.isna()])}. Mend that.")
    found = (numbers.astype(int) if numbers.notna().all() else labels.mask(grey, "grey")).to_frame("module")
    if "kme" in headers:
        found["kME"] = [parse_number(cell.replace(",", ".")) for cell in table.iloc[:, headers.index("kme")]]
        found = found.astype({"kME": float})
    counts = found["module"].groupby(level=0).nunique()
    if counts.max() > 1:
        raise InputError(
            f"{name} puts {examples(counts.index[counts > 1])} in several modules. Keep one for each gene."
        )
    return found[~found.index.duplicated()]


def samples_of_run(source: Any) -> list[str]:
    """Return the samples in which the modules were found, if they come from a run."""
    record = getattr(source, "run", {})
    if is_location(source) and not locate(source).exists():
        raise InputError(f"{source} does not exist.")
    if is_location(source) and (locate(source) / "run.json").is_file():
        record = json.loads((locate(source) / "run.json").read_bytes())
    inputs = record.get("inputs", []) if isinstance(record, dict) else []
    return [sample for one in inputs for sample in one.get("samples", [])]
