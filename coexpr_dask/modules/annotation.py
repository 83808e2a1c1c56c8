"""What modules mean: their traits, their gene sets, and their conservation in another species."""

import logging
import re
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from coexpr_dask.blocks.locations import is_location, locate
from coexpr_dask.errors import InputError, examples
from coexpr_dask.io.gene_sets import GeneSets, read_gene_sets
from coexpr_dask.io.ids import Renaming, require_known
from coexpr_dask.io.orthologs import GENES, listed_copies
from coexpr_dask.io.samples import read_sheet, require_one_spelling
from coexpr_dask.io.symbols import Symbols
from coexpr_dask.io.table import Table
from coexpr_dask.io.text import GAP_CODES, MISSING, NO_LABEL, is_gap, is_number, number_format, parse_number
from coexpr_dask.modules.check import ALPHA
from coexpr_dask.modules.labels import GREY, read_modules
from coexpr_dask.modules.levels import combined
from coexpr_dask.modules.shuffled_traits import shuffled_pvalues
from coexpr_dask.stats import adjust_pvalues, log_overlap_pvalues

log = logging.getLogger(__name__)

_SEXES = {"f", "m", "female", "male"}
_SCORES = ("CCS", "logORS", "genome_logORS")


def read_traits(source: Any, samples: Sequence[str], *, case_sensitive: bool = False) -> pd.DataFrame:
    """Return a column for each usable trait, of numbers or of categories, indexed by sample.

    The result can be read again, with no notice repeated.
    """
    case_sensitive = case_sensitive or getattr(source, "attrs", {}).get("case_sensitive", False)
    sheet = read_sheet(source, "the matrix", samples)
    if absent := [sample for sample in samples if sample not in sheet.index]:
        log.warning("%d samples have no traits: %s", len(absent), examples(absent))
    if differing := sheet.attrs["differing"]:
        log.warning("Columns that differ between the rows of a sample were not tested: %s", examples(differing, 8))
    traits, unusable = {}, []
    for name, cells in sheet.items():
        if not name or cells.tolist() == sheet.index.tolist():  # row names, or the sample names
            continue
        given = _trait(str(name), cells)
        categories = not pd.api.types.is_numeric_dtype(given)
        if categories and not (case_sensitive or given.is_unique):
            require_one_spelling(str(name), given)
        if given.nunique() < 2 or len(given) < 3 or (categories and given.is_unique):
            unusable.append(name)
        else:
            traits[name] = given
    if not traits:
        raise InputError("The trait table has no column that varies between samples and repeats or is numeric.")
    if unusable:
        log.warning("Traits that are constant, or differ for every sample, were not tested: %s", examples(unusable))
    table = pd.DataFrame(traits, pd.Index(samples, name="sample"))
    table.attrs["case_sensitive"] = case_sensitive
    return table


def _trait(name: str, cells: pd.Series) -> pd.Series:
    """Return a trait's numbers or labels, without its gaps."""
    cells = cells[~cells.isin(NO_LABEL)]
    labels = cells.unique().tolist()
    gaps = [label for label in labels if is_gap(label)]
    numbers = [label for label in labels if is_number(label)]
    words = [label for label in labels if not (is_gap(label) or is_number(label))]
    if numeric := MISSING.issuperset(words) and bool(numbers):
        gaps += words
    elif len(numbers) > 1 and (2 * cells.isin(numbers).sum() > (~cells.isin(gaps)).sum() or len(words) == 1):
        raise InputError(
            f"Trait {name} is numeric but for {examples(words)}. Mend that, or write NA for a gap; if it names "
            "groups, put a letter before each number."
        )
    elif len(words) == 1 or any(word.startswith("+") for word in words):
        gaps = [gap for gap in gaps if gap != "-"]  # here it means without
    elif re.search(r"(?<![a-z])(sex|gender)(?![a-z])", name.lower()) or cells.str.lower().isin(_SEXES).mean() >= 0.75:
        gaps += _beside_two_sexes(name, words + numbers)
    if gaps:
        log.warning("Trait %s: samples marked %s were left out of its tests", name, examples(gaps, 6))
    cells = cells[~cells.isin(gaps)]
    return _numbers(name, cells) if numeric else cells


def _beside_two_sexes(name: str, labels: list[str]) -> list[str]:
    sexes = sorted({label.lower() for label in labels} & _SEXES)
    if len({sex[0] for sex in sexes}) < 2:
        return []
    if len(sexes) > 2:
        raise InputError(f"Trait {name} has {examples(sexes, 4)}. Write each sex in one way.")
    return [label for label in labels if label.lower() not in _SEXES]


def _numbers(name: str, cells: pd.Series) -> pd.Series:
    marks = number_format(cells, None) or (".", False)
    numbers = [parse_number(cell, *marks) for cell in cells]
    if unclear := [cell for cell, number in zip(cells, numbers, strict=True) if number is None or np.isinf(number)]:
        raise InputError(f"Trait {name} holds {examples(unclear)}. Write finite numbers, with a decimal point.")
    trait = pd.Series(numbers, cells.index, float).dropna()
    others = trait[~trait.isin(GAP_CODES)]
    for code in trait[trait.isin(GAP_CODES)].unique() if others.nunique() > 1 else ():
        if (others - code).abs().min() > 2 * (others.max() - others.min()):
            raise InputError(
                f"Trait {name} lies from {others.min():g} to {others.max():g}, but for {code:g}. If that stands for a "
                f"gap, write NA. If it is a real value, write {code:g}.01."
            )
    return trait


def module_traits(
    eigengenes: pd.DataFrame, traits: Any, *, case_sensitive: bool = False, original: bool = False, seed: int = 0
) -> pd.DataFrame:
    """Test each module's eigengene against each trait of the samples.

    Parameters
    ----------
    eigengenes
        Samples x modules, with columns ``ME1``, ``ME2`` and so on, or WGCNA's ``MEblue``.
    traits
        A file or DataFrame with a row for each sample, matched by name. A number, or two categories (the later in
        the alphabet as 1), gives Pearson's r; more categories, a one-way ANOVA's F.
    case_sensitive
        Take labels that differ only in case as different, instead of refusing them.
    original
        Shuffle nothing, and correct ``pvalue`` within each trait, as rWGCNA does.
    seed
        For the shuffles.

    Returns
    -------
    pandas.DataFrame
        ``module``, ``trait``, ``test``, ``statistic``, ``pvalue``, ``padj``, ``baseline``, which marks a module with
        no ``padj`` under 0.05, and ``permutation_p``. ``padj`` corrects that over all rows, by Benjamini-Hochberg.
        ``highest`` is the level in which the module is highest. Two categories are also tested together, unless
        ``original`` is set.
    """
    from scipy import special

    eigengenes = eigengenes.rename(index=str)
    rows, traits = [], read_traits(traits, eigengenes.index.tolist(), case_sensitive=case_sensitive)
    traits = traits if original else traits.join(combined(traits))
    names = [re.sub(r"^ME(?=[a-z\d])", "", str(column)) for column in eigengenes]
    modules = list(map(int, names)) if all(map(str.isdecimal, names)) else names
    for name, column in traits.items():
        trait = column.dropna()
        scores, m = eigengenes.loc[trait.index], len(trait)
        numeric = pd.api.types.is_numeric_dtype(trait)
        groups = 2 if numeric else trait.nunique()
        if groups == 2:
            statistic = scores.corrwith(trait if numeric else (trait == _last_level(trait)).astype(float))
            explained = statistic**2
        else:
            explained = scores.groupby(trait).transform("mean").var() / scores.var()
        f = explained / (1 - explained).clip(lower=0) * (m - groups) / (groups - 1)  # for r, this is t squared
        pvalues = special.fdtrc(groups - 1, m - groups, f)
        result = {"test": "cor" if groups == 2 else "anova", "statistic": statistic if groups == 2 else f}
        result |= {"pvalue": pvalues, "padj": adjust_pvalues(pvalues)}
        if not original:
            shuffled = shuffled_pvalues(scores, trait, eigengenes.shape[1] * traits.shape[1], seed)
            result["permutation_p"] = np.where(np.isnan(pvalues), np.nan, shuffled)
        result["highest"] = (
            np.where(statistic > 0, "high values", "low values") if numeric else scores.groupby(trait).mean().idxmax()
        )
        rows.append(pd.DataFrame({"module": modules, "trait": name} | result))
    table = pd.concat(rows, ignore_index=True)
    if not original:
        table["padj"] = adjust_pvalues(table["permutation_p"])
    table.insert(6, "baseline", ~(table.groupby("module")["padj"].transform("min") < ALPHA))
    return table


def _last_level(trait: pd.Series) -> str:
    """Return the level that is last in the alphabet, whatever its case."""
    return str(max(trait.unique(), key=lambda level: (level.casefold(), level)))


def _checked(labels: pd.Series) -> pd.Series:
    if not isinstance(labels, pd.Series):
        raise InputError("Give the labels as a Series of modules that is indexed by gene, such as genes['module'].")
    return read_modules(labels.rename("module"), set(labels.index.astype(str)), Renaming())["module"]


def module_enrichment(
    labels: pd.Series, gene_sets: Any, *, original: bool = False, symbols: Symbols | None = None
) -> pd.DataFrame:
    """Test each module for an excess of each gene set's genes, by a one-sided hypergeometric test.

    Parameters
    ----------
    labels
        Each gene's module, as a number or a name, indexed by gene. These genes are the universe, grey (0) included.
    gene_sets
        A GMT or GAF file, a file or DataFrame of terms and genes, MSigDB's JSON, or a mapping
        from a set's name to its genes.
    original
        Correct within each module, as rWGCNA does.
    symbols
        By gene id, to list them too.

    Returns
    -------
    pandas.DataFrame
        ``module``, ``term``, ``module_size``, ``term_size``, ``overlap``, ``pvalue``, ``padj``
        (Benjamini-Hochberg over all modules), ``description`` and the overlapping ``genes``, by module and p-value.
    """
    labels = _checked(labels)
    sets = gene_sets if isinstance(gene_sets, GeneSets) else read_gene_sets(gene_sets, labels.index, Renaming())
    codes, names = pd.factorize(labels.mask(labels.isin(GREY)), sort=True)
    names, labels = names.astype(labels.dtype), pd.Series(codes + 1, labels.index)
    label_of = sets.genes.map(labels.to_dict()).to_numpy(float)  # NaN outside the universe
    term_sizes = sets.members @ np.isfinite(label_of).astype(np.int32)
    terms, sizes = np.flatnonzero(term_sizes), np.bincount(labels)
    modules = np.arange(len(names)) + 1
    kinds = {"term": object, "term_size": int, "overlap": int, "pvalue": float, "padj": float, "description": object}
    namings = {"genes": sets.genes.to_numpy(object)}
    namings |= {"symbols": np.array([symbols.get(gene, gene) for gene in sets.genes], object)} if symbols else {}
    kinds |= dict.fromkeys(namings, object)
    columns: dict[str, Any] = {name: np.empty((len(modules), len(terms)), kind) for name, kind in kinds.items()}
    for row, module in enumerate(modules):
        overlap = (sets.members @ (label_of == module).astype(np.int32))[terms]
        # Thousands of sets share a size and an overlap, and so a p-value.
        case, distinct = pd.factorize(overlap.astype(np.int64) << 32 | term_sizes[terms])
        shared, size = np.divmod(distinct, 1 << 32)
        pvalues = np.exp(log_overlap_pvalues(shared, np.full(len(size), sizes[module]), size, len(labels)))[case]
        order = np.argsort(pvalues, kind="stable")
        values = sets.names.to_numpy()[terms], term_sizes[terms], overlap, pvalues, adjust_pvalues(pvalues)
        inside = sets.members[:, label_of == module][terms]
        listed = [
            _joined_rows(inside.indptr, genes[label_of == module][inside.indices].tolist())
            for genes in namings.values()
        ]
        for column, unsorted in zip(
            columns.values(), (*values, sets.descriptions.to_numpy()[terms], *listed), strict=True
        ):
            column[row] = unsorted[order]
    table = pd.DataFrame({name: column.ravel() for name, column in columns.items()}, copy=False)
    table.insert(0, "module", np.repeat(names.to_numpy(), len(terms)))
    table.insert(2, "module_size", np.repeat(sizes[modules], len(terms)))
    if not original:
        table["padj"] = adjust_pvalues(table["pvalue"])
    return table


def _joined_rows(ends: Any, names: list[str]) -> Any:
    return np.array([", ".join(names[start:stop]) for start, stop in pairwise(ends.tolist())], object)


def enrichment_bytes(n_modules: int, n_sets: int, n_members: int) -> int:
    """Return the memory to test, save and write so many."""
    return 190 * n_modules * n_sets + 60 * n_members + 20_000_000 if n_sets else 0


def strongest_terms(enrichment: pd.DataFrame, most: int) -> pd.DataFrame:
    """Return up to ``most`` overlapping terms of each module, by rising p-value, with no copy of the whole table."""
    overlapping, modules, pvalues = enrichment["overlap"] > 0, enrichment["module"], enrichment["pvalue"]
    rows = [row for one in modules.unique() for row in pvalues[overlapping & (modules == one)].nsmallest(most).index]
    return enrichment.loc[rows].sort_values("pvalue", kind="stable")


def read_gene_scores(conservation: Any, genes: Collection[str]) -> pd.DataFrame:
    """Return each gene's best pair in a conservation table, on whichever side the genes are."""
    name, table = "the conservation table", conservation
    if is_location(conservation):
        if locate(conservation).is_dir():
            conservation = locate(conservation) / "conservation.tsv"
        file = Table(conservation)
        name, table = file.name, file.frame(file.header(("genesp1",)))
    if "CCS" not in table or table.filter(GENES).columns.empty:
        raise InputError(f"{name} needs gene_sp1, gene_sp2 and CCS. It should be the conservation.tsv of compare.")
    table = table.reset_index(drop=True)
    require_known(name, ids := _own_side(name, table, genes), genes)
    scores = table.filter(_SCORES).apply(
        lambda column: column.map(lambda cell: parse_number(str(cell).replace(",", ".")))
    )
    scores = scores.astype(float)
    if "significant" in table:
        scores["significant"] = table["significant"].astype(str).str.lower() == "true"
    return scores.loc[ids.index].groupby(ids.to_numpy()).max()


def _own_side(name: str, table: pd.DataFrame, genes: Collection[str]) -> pd.Series:
    """Return the ids of the species that has these genes, by row."""
    columns = [cells.astype(str).str.removeprefix("'") for _, cells in table.filter(GENES).items()]
    sides = [listed_copies(cells, genes).explode() for cells in columns]
    known = [side.isin(genes).groupby(level=0).any() for side in sides]
    # Species that share their symbols agree in most rows, and then the side does not matter.
    either = known[0] & known[-1] & (columns[0] != columns[-1])
    if either.sum() > 0.25 * (known[0] | known[-1]).sum():
        raise InputError(
            f"In {name}, both gene_sp1 and gene_sp2 hold the modules' ids, so the species is not clear. Give a copy "
            "without the other species' column."
        )
    return sides[int(np.argmax([one.sum() for one in known]))]


def module_conservation(labels: pd.Series, conservation: Any) -> pd.DataFrame:
    """Summarise how well each module's genes are conserved, taking each gene's best pair.

    Parameters
    ----------
    labels
        Each gene's module, indexed by gene.
    conservation
        The table of `compare`, as a file or DataFrame. The genes may be those of either species.

    Returns
    -------
    pandas.DataFrame
        ``module``, ``n_genes``, ``n_scored``, the median of each score, and ``pct_significant`` if pairs were tested.
    """
    labels = _checked(labels)
    return scores_by_module(labels, read_gene_scores(conservation, labels.index))


def scores_by_module(labels: pd.Series, gene_scores: pd.DataFrame) -> pd.DataFrame:
    """Summarise the result of `read_gene_scores` by module."""
    scores = gene_scores.reindex(labels.index).astype(float)
    groups = scores.groupby(labels.rename("module"))
    table = pd.DataFrame({"n_genes": groups.size(), "n_scored": groups["CCS"].count()})
    for column in scores.filter(_SCORES):
        table[f"median_{column}"] = groups[column].median()
    if "significant" in scores:
        table["pct_significant"] = 100 * groups["significant"].mean()
    return table.reset_index()
