"""Find the columns of numbers that are not expression, by how they behave beside their fellows.

Each test sees rows drawn evenly from the whole table. What is certainly no sample is set aside, and what may be a real
but odd one is refused.
"""

import re
from collections.abc import Collection, Sequence
from difflib import SequenceMatcher

import numpy as np

from coexpr_dask.errors import InputError, examples
from coexpr_dask.io.column_names import ANNOTATION_OR_SAMPLE, TRAITS, named_unlike_the_rest, paired_families
from coexpr_dask.io.column_noise import columns_with_one_noise, noiseless_column
from coexpr_dask.io.column_traits import LARGEST_LOG, ColumnTraits, Flags, Values
from coexpr_dask.io.derived_columns import derived_column, summaries_of_the_rest, twin_columns, zero_with_a_group
from coexpr_dask.io.result_columns import among_results, statistics_of_change
from coexpr_dask.io.text import simplify

_FEWEST_ROWS, _FEWEST_COLUMNS = 15, 4
_MOST_DOUBTS = 6


def odd_samples(
    name: str, trusting: bool, results: Collection[float], columns: Sequence[str], values: Values, n_rows: int
) -> dict[int, str]:
    """Return the places of the columns that are not samples, with the reason. ``trusting`` refuses none.

    ``results`` says where, between these columns, the table has others that are named as the results of a test.
    """
    live = np.flatnonzero((np.abs(values) > 0).any(axis=0))  # an empty library is left to the look at the samples
    named = np.array([simplify(column) in ANNOTATION_OR_SAMPLE for column in columns])
    doubted: dict[str, str] = {}
    with np.errstate(all="ignore"):
        aside = _as_their_names_say(columns, values, named)
        live = np.setdiff1d(live, list(aside), assume_unique=True)
        has_rows, n_named = len(values) >= _FEWEST_ROWS, len(aside)
        if not (trusting or has_rows):  # only the names can tell
            names = [columns[place] for place in live.tolist()]
            doubted |= {names[place]: why for place, why in among_results(names, live.tolist(), results).items()}
        if has_rows and not trusting and len(columns) > n_rows and len(live) >= _FEWEST_COLUMNS:
            _refuse_if_transposed(name, columns, values[:, live])
        while has_rows and len(live) >= _FEWEST_COLUMNS and len(doubted) < _MOST_DOUBTS:
            traits = ColumnTraits(values[:, live])
            names = [columns[place] for place in live.tolist()]
            pairings = list(paired_families(names))
            for first, second in () if trusting or doubted or len(aside) > n_named else pairings:
                if traits.measure_differently(first, second):
                    raise two_measures_error(name, names[first[0]], names[second[0]])
            found = traits.counters(n_rows) or traits.strangers()
            results = {*results, *(live[place] for place in found if traits.like_results()[place])}
            odd = {} if found or trusting else traits.doubts(names)
            twins = None if found or trusting else _twins(traits, pairings)
            # Two statistics, such as limma's t and B, may follow from each other too.
            if twins and (traits.r[list(twins)].max() > traits.typical / 2 or not odd):
                if doubted:
                    break
                raise two_measures_error(name, *(names[place] for place in twins))
            derived = {} if found else derived_column(traits.values)
            found = found or ({} if traits.centred else derived)  # centred samples also follow from each other
            doubts = {} if found or trusting else derived or odd or _hidden(traits, names, live.tolist(), results)
            if not (found or doubts):
                break
            aside |= {int(live[place]): why for place, why in found.items()}
            doubted |= {names[place]: why for place, why in doubts.items()}  # and go on, to name them all at once
            live = np.delete(live, [*found, *doubts])
    if not trusting:
        doubted |= {columns[place]: "named like an annotation" for place in live[named[live]].tolist()}
    if doubted:
        raise _doubt(name, doubted, "a sample")
    return aside


def _as_their_names_say(columns: Sequence[str], values: Values, named: Flags) -> dict[int, str]:
    """Of the columns with a name such as End or Total, return those whose values bear it out."""
    fellows = ~named & (np.abs(values) > 0).any(axis=0)
    if not (named.any() and fellows.any()):
        return {}
    positions, greatest = ColumnTraits(values).like_positions(fellows), np.fmax.reduce(values[:, fellows], axis=1)
    found = {}
    for place in np.flatnonzero(named).tolist():
        if simplify(columns[place]) == "total" and np.mean(values[:, place] < greatest) < 0.05:
            found[place] = "it is a total"
        elif positions[place]:
            found[place] = "its values are of another kind"
    return found


def _twins(traits: ColumnTraits, pairings: list[tuple[list[int], list[int]]]) -> tuple[int, int] | None:
    return twin_columns(traits.values, traits.is_log) or columns_with_one_noise(traits.values, traits.is_log, pairings)


def _hidden(traits: ColumnTraits, names: list[str], places: list[int], results: Collection[float]) -> dict[int, str]:
    """Return columns that look like samples at first sight, and may not be."""
    return (
        traits.misfits(names)
        or summaries_of_the_rest(traits.values, named_unlike_the_rest(names))
        or noiseless_column(traits.values, traits.is_log)
        or zero_with_a_group(traits.values)
        or statistics_of_change(traits)
        or among_results(names, places, results, traits)
    )


def odd_genes(
    name: str, trusting: bool, beside_text: set[int], columns: Sequence[str], values: Values, n_rows: int
) -> dict[int, str]:
    """With samples in rows: return the places of the columns that describe the samples, with the reason."""
    with np.errstate(all="ignore"):
        whole, largest = _is_whole(values), np.fmax.reduce(np.abs(values), axis=0)
        in_logs = np.nanquantile(largest, 0.9) < LARGEST_LOG and np.mean(whole[largest > 1]) < 0.5
    other_name = named_unlike_the_rest(columns)
    other_name &= other_name.sum() <= min(0.2 * len(columns), 30)
    # A silent gene is all 0, and a barely expressed one 0 and 1, on any scale.
    other_values = (whole != (np.mean(whole[largest > 1]) > 0.5)) & (largest > 1) | in_logs & (
        largest > 3 * LARGEST_LOG
    )
    other_values &= other_values.mean() < 0.2
    trait_name = np.array([bool(TRAITS.fullmatch(re.sub(r"[\W_].*", "", column))) for column in columns])
    signs = np.isin(np.arange(len(columns)), list(beside_text)) * 1 + other_name + other_values + trait_name
    # Metadata lie in a run at either end.
    at_edge = np.minimum.accumulate(signs > 0) | np.minimum.accumulate(signs[::-1] > 0)[::-1]
    if not trusting and (doubts := np.flatnonzero(at_edge & (signs == 1))).size:
        raise _doubt(name, {columns[place]: "unlike the genes beside it" for place in doubts.tolist()}, "a gene")
    return dict.fromkeys(np.flatnonzero(signs > 1).tolist(), "it describes the samples")


def two_measures_error(name: str, first: str, second: str) -> InputError:
    patterns = [_pattern(first, second), _pattern(second, first)]
    choose = next(
        (f"--samples '{one}'" for one in patterns if "*" in one and re.search(r"[^\d*]", one)), "--samples PATTERN"
    )
    return InputError(
        f"{name}: columns {first} and {second} look like two measures of one sample. Choose one kind, as with "
        f"{choose}, or leave the other out with --drop-samples. If each is a sample, say so with --samples '*'. If the "
        "file holds just one sample, give a folder of such files."
    )


def _pattern(name: str, other: str) -> str:
    """Return what marks ``name`` off from ``other``, with a star for the rest."""
    own, theirs = (re.findall(r"\d+|[^\W\d_]+|[\W_]", one) for one in (name, other))
    start, size = SequenceMatcher(None, own, theirs).find_longest_match()[::2]
    return "".join([*own[:start], "*", *own[start + size :]]) if size else name


def _doubt(name: str, reasons: dict[str, str], noun: str) -> InputError:
    listed = examples((f"{column} ({why})" for column, why in reasons.items()), _MOST_DOUBTS)
    return InputError(
        f"{name}: these columns may not be expression: {listed}. Leave them out with --drop-samples "
        f"'{','.join(list(reasons)[:_MOST_DOUBTS])}' or, if each is {noun}, say so with --samples '*'."
    )


def _refuse_if_transposed(name: str, columns: Sequence[str], values: Values) -> None:
    """Genes differ in level far more than samples do. Centred genes have no level, and tell nothing."""
    logs = values if np.nanmedian(np.abs(values)) < LARGEST_LOG and (values % 1 > 0).any() else np.arcsinh(values)
    by_row, by_column = np.nanmean(logs, axis=1), np.nanmean(logs, axis=0)
    within = np.nanvar(logs - by_row[:, None] - by_column)
    if by_row.min() > 0.5 * by_column.std() and by_column.var() > max(5 * by_row.var(), 0.5 * within):
        raise InputError(
            f"{name}: its columns ({examples(columns)}) outnumber its rows, and differ in level as genes do. If the "
            "samples are in rows, use --transpose. If the columns are samples, say so with --samples '*'."
        )


def _is_whole(values: Values) -> Flags:
    return np.asarray(~(np.abs(np.rint(values) - values) > 0).any(axis=0))
