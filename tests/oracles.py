"""The definitions, written the slow and plain way in float64. Nothing here imports the package."""

from collections import Counter

import numpy as np
import pandas as pd
from scipy import stats


def measure(values, name, n_bins=10):
    """Return the genes x genes matrix, and the number of pairs that count as unrelated."""
    n, m = values.shape
    rows = [_per_gene(row, name, n_bins) for row in values]
    matrix, unrelated = np.zeros((n, n)), 0
    gaps = np.isnan(values).any()
    for i in range(n):
        for j in range(i + 1):
            shared = ~np.isnan(rows[i]) & ~np.isnan(rows[j])
            x, y = rows[i][shared], rows[j][shared]
            if i == j and name != "mi":
                matrix[i, i] = 1
            elif gaps and (shared.sum() < max(4, m / 4) or np.ptp(x) == 0 or np.ptp(y) == 0):
                unrelated += i != j
            else:
                matrix[i, j] = matrix[j, i] = _pair(x, y, name)
    return matrix, unrelated


def _per_gene(row, name, n_bins):
    seen = ~np.isnan(row)
    x, out = row[seen], np.full(len(row), np.nan)
    if name == "spearman":
        x = stats.rankdata(x)
    elif name == "mi":
        x = np.array([np.sum(x < value) * n_bins // len(x) for value in x])
    elif name == "bicor":
        d = x - np.median(x)
        mad = np.median(np.abs(d))
        x = x - x.mean() if mad == 0 else d * (1 - (d / (9 * mad)) ** 2) ** 2 * (np.abs(d) < 9 * mad)
    out[seen] = x
    return out


def _pair(x, y, name):
    if name == "mi":
        return _entropy(x) + _entropy(y) - _entropy(zip(x, y, strict=True))
    if name == "kendall":
        dx, dy = np.sign(x[:, None] - x).ravel(), np.sign(y[:, None] - y).ravel()
        return dx @ dy / np.sqrt((dx @ dx) * (dy @ dy))
    if name != "bicor":
        x, y = x - x.mean(), y - y.mean()
    return x @ y / np.sqrt((x @ x) * (y @ y))


def _entropy(symbols):
    counts = np.array(list(Counter(symbols).values()))
    return -np.sum(counts / counts.sum() * np.log(counts / counts.sum()))


def row_ranks(matrix):
    return stats.rankdata(-matrix.round(11), axis=1)


def normalise(matrix, name):
    if name == "mr":
        ranks = row_ranks(matrix)
        matrix = 1 - np.log(np.sqrt(ranks * ranks.T)) / np.log(len(matrix))
        np.fill_diagonal(matrix, 1)
    elif name == "clr":
        z = np.maximum(0, (matrix - matrix.mean(axis=1, keepdims=True)) / matrix.std(axis=1, ddof=1, keepdims=True))
        matrix = np.hypot(z, z.T)
    return matrix


def conservation(similarities, pairs, references, diagonal):
    """Score ``pairs`` from two labelled similarity matrices."""
    holed, filled = [], []
    for similarity, column in zip(similarities, ("gene_sp1", "gene_sp2"), strict=True):
        rows = similarity.loc[references[column]].astype(float)
        own = rows.index.to_numpy()[:, None] == rows.columns.to_numpy()
        holed.append(rows if diagonal == "none" else rows.mask(own))
        filled.append(holed[-1].fillna(holed[-1].mean()))
    n1 = filled[0].shape[1]
    everything = np.corrcoef(filled[0].to_numpy().T, filled[1].to_numpy().T)[:n1, n1:].round(12)
    everything = pd.DataFrame(everything, filled[0].columns, filled[1].columns)
    results = []
    for a, b in zip(pairs["gene_sp1"], pairs["gene_sp2"], strict=True):
        own, row, column = everything.loc[a, b], everything.loc[a], everything[b]
        x, y = holed[0][a].to_numpy(), holed[1][b].to_numpy()
        kept = ~np.isnan(x + y)
        results.append(
            {
                "CCS": np.corrcoef(x[kept], y[kept])[0, 1] if diagonal == "na" else own,
                "genome_ORS_sp1_to_sp2": (row <= own).mean(),
                "genome_ORS_sp2_to_sp1": (column <= own).mean(),
                "pvalue": ((row >= own).mean() + (column >= own).mean()) / 2,
                "best_match_sp2": row.sort_index().idxmax(),
                "best_match_sp2_CCS": row.max(),
                "best_match_sp1": column.sort_index().idxmax(),
                "best_match_sp1_CCS": column.max(),
            }
        )
    return pd.DataFrame(results)


def r_uniforms(seed, count):
    """Return what R's runif gives after set.seed."""
    key = [seed]
    for _ in range(51 + 624):
        key.append((69069 * key[-1] + 1) % 2**32)
    generator = np.random.MT19937()
    generator.state = {"bit_generator": "MT19937", "state": {"key": np.array(key[52:], np.uint32), "pos": 624}}
    return generator.random_raw(count) / 2**32
