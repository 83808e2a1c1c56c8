"""Modules among the representative cells, their hubs, and the groups that they go with."""

import dataclasses
import logging
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
import pandas as pd

from coexpr_dask.blocks.engine import Engine, Resources
from coexpr_dask.blocks.journal import Arrays
from coexpr_dask.blocks.plan import strips
from coexpr_dask.blocks.scratch import Scratch
from coexpr_dask.errors import InputError
from coexpr_dask.io.expression import values_digest
from coexpr_dask.io.prepare import MIN_SAMPLES, is_constant
from coexpr_dask.modules.annotation import module_traits
from coexpr_dask.modules.eigengenes import correlate, eigengenes as find_eigengenes, modules_of
from coexpr_dask.modules.labels import module_color
from coexpr_dask.modules.preparation import Dataset
from coexpr_dask.modules.result import describe_modules
from coexpr_dask.modules.search import Search
from coexpr_dask.modules.soft_threshold import LEAST_HUB_CONNECTIVITY, R2_CUT, fit_powers
from coexpr_dask.runs.context import Context
from coexpr_dask.settings.modules import ModuleSettings, Network
from coexpr_dask.similarity.correlation import Pearson

log = logging.getLogger(__name__)

_NETWORK = Network(network_type="unsigned", tom_type="unsigned")
# The cut's height follows the tree: the overlaps of sparse genes may all lie above WGCNA's fixed one.
_SEARCH = ModuleSettings(None, **_NETWORK.values(), detect_cut_height=None, merge_cut_height=0.2)
_POWERS, _WITHOUT_A_FIT = (3, 20), 9
_HUB_SHARE, _HUB_KME = 0.1, 0.8


@dataclass(repr=False)
class CellModules:
    """The modules among representative cells, and the groups that they go with."""

    genes: pd.DataFrame  # gene, module (0 for unassigned), color, kME, connectivity within the module, and hub
    eigengenes: pd.DataFrame  # representatives x modules
    groups: pd.DataFrame  # each module's correlation with being in each group; from cell_networks, its t too
    power: float
    representatives: pd.DataFrame  # genes x those that are not outliers

    @property
    def of_interest(self) -> dict[str, int]:
        """For each group, the module that correlates best with it, if any does beyond chance.

        If none rises with a group, it is the one that falls most: modules are unsigned, so that holds its genes too.
        """
        chosen, passing = {}, "padj < 0.05" + (" and t_padj < 0.05 and t * r > 0" if "t" in self.groups else "")
        for name, own in self.groups.query(passing).groupby("condition", sort=False):
            r = own.set_index("module")["r"]
            chosen[name] = int(r.idxmax() if r.max() > 0 else r.idxmin())
        return chosen

    def members(self, module: int) -> list[str]:
        return self.genes["gene"][self.genes["module"] == module].tolist()

    def __repr__(self) -> str:
        return describe_modules(self.genes["module"], self.power)


def cell_modules(
    representatives: pd.DataFrame, power: float | None = None, min_module_size: int = 30, **resources: Unpack[Resources]
) -> CellModules:
    """Find unsigned WGCNA modules among representative cells, without their outliers.

    Parameters
    ----------
    representatives
        The result of `representative_cells`.
    power
        By default the lowest from 3 to 20 with a scale-free fit above 0.8 at which some gene keeps a connectivity of
        3, or else 9.
    min_module_size
        The fewest genes in a module.

    Returns
    -------
    CellModules
    """
    if "group" not in representatives.columns.names:
        raise InputError("The representatives' columns need a level named 'group', as representative_cells gives them.")
    engine = Engine(**resources)
    with Scratch(engine.scratch_parent()) as scratch:
        return find_cell_modules(representatives, power, min_module_size, Context(engine, scratch))


def find_cell_modules(
    representatives: pd.DataFrame, power: float | None, min_module_size: int, context: Context
) -> CellModules:
    settings = dataclasses.replace(_SEARCH, power=power, min_module_size=min_module_size)
    all_genes = representatives.index.rename("gene")
    values = representatives.to_numpy()
    kept = ~_outliers(values)
    varied = ~np.concatenate([is_constant(values[rows, kept]) for rows in strips(values.shape)])
    axes = representatives.index[varied], representatives.columns[kept]
    table = pd.DataFrame(values.T[np.ix_(kept, varied)].T, *axes, copy=False)
    del representatives, values  # the caller may have let go of them
    if min(table.shape) < MIN_SAMPLES:
        raise InputError(f"{len(table)} genes vary among {table.shape[1]} representative cells; 4 of each are needed.")

    def search() -> Arrays:
        engine, scratch = context.engine, context.scratch
        chosen = settings.power or _choose_power(fit_powers(table.to_numpy(), _NETWORK, engine, scratch))
        with Scratch(scratch) as place:  # the TOM is not kept
            apart = Context(engine, place, store=place / "tom")
            search = Search(Dataset(table, table.index.tolist()), dataclasses.replace(settings, power=chosen), apart)
            return {"power": chosen, "labels": search.single().stages["final"].to_numpy()}

    found = context.journal(values_digest(table), settings.values("setting")).remembered("modules", search)
    labels, power = pd.Series(found["labels"], table.index), float(found["power"])
    modules = modules_of(found["labels"])
    scores = find_eigengenes(table.to_numpy(), found["labels"], modules).T
    eigengenes = pd.DataFrame(scores, pd.RangeIndex(len(scores), name="sample"), [f"ME{one}" for one in modules])
    genes = _describe_genes(table, labels, eigengenes, power).reindex(all_genes)
    genes = genes.fillna({"module": 0, "color": "grey", "hub": 0}).astype({"module": int, "hub": bool}).reset_index()
    groups = _with_groups(eigengenes, table.columns.get_level_values("group"))
    return CellModules(genes, eigengenes.set_axis(table.columns), groups, power, table)


def _outliers(values: Any) -> Any:
    """Flag the representatives whose closeness to the others is over 2 standard deviations below the mean."""
    lengths, sums, largest = np.einsum("gr,gr->r", values, values), [], 0.0
    for rows in strips((values.shape[1],) * 2):
        squared = (lengths[rows, None] + lengths - 2 * (values[:, rows].T @ values)).clip(0)
        sums.append(squared.sum(axis=1))
        largest = max(largest, squared.max())
    closeness = len(lengths) - np.concatenate(sums) / (largest or 1)
    return closeness - closeness.mean() < -2 * closeness.std(ddof=1)


def _choose_power(fits: pd.DataFrame) -> int:
    """A high power may fit only because it has dissolved the network, and the best of poor fits means nothing."""
    fits = fits[fits["power"].between(*_POWERS) & (fits["max_k"] >= LEAST_HUB_CONNECTIVITY)]
    if (fitting := fits["power"][fits["r2"] > R2_CUT]).size:
        return int(fitting.min())
    power = min(_WITHOUT_A_FIT, max([_POWERS[0], *fits["power"]]))
    log.info("No power reaches a scale-free fit of %g, so %d is used", R2_CUT, power)
    return power


def _describe_genes(table: pd.DataFrame, labels: pd.Series, eigengenes: pd.DataFrame, power: float) -> pd.DataFrame:
    kme, connectivity = np.full((2, len(table)), np.nan)
    for name, eigengene in eigengenes.items():
        inside = (labels == int(name.removeprefix("ME"))).to_numpy()
        values = table.to_numpy()[inside]
        kme[inside] = correlate(values, eigengene.to_numpy()[None])[:, 0]
        pearson = Pearson(values.shape[1], False)
        for rows in strips(values.shape):
            values[rows] = pearson.unit_vectors(values[rows])
        sums = [(np.abs(values[rows] @ values.T).clip(max=1) ** power).sum(1) for rows in strips((len(values),) * 2)]
        connectivity[inside] = np.concatenate(sums) - 1
    genes = pd.DataFrame(
        {"module": labels, "color": labels.map(module_color), "kME": kme, "connectivity": connectivity}
    )
    by_module = genes.groupby("module")["connectivity"]
    leading = by_module.rank(ascending=False, method="first") <= np.ceil(_HUB_SHARE * by_module.transform("size"))
    return genes.assign(hub=(leading & (genes["kME"] > _HUB_KME)).astype(int))


def _with_groups(eigengenes: pd.DataFrame, groups: pd.Index) -> pd.DataFrame:
    if not eigengenes.shape[1] or groups.nunique() < 2:
        return pd.DataFrame({"condition": [], "module": [], "r": [], "pvalue": [], "padj": []})
    names, samples = groups.unique(), "sample " + eigengenes.index.astype(str)
    inside = pd.DataFrame({f"group {number}": (groups == name) * 1.0 for number, name in enumerate(names)}, samples)
    tests = module_traits(eigengenes.set_axis(samples), inside, original=True).rename(columns={"statistic": "r"})
    tests["condition"] = tests["trait"].map(dict(zip(inside, names, strict=True)))
    return tests[["condition", "module", "r", "pvalue", "padj"]]
