"""Exact average linkage from a matrix that is only ever read, a row at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coexpr_dask.blocks.jit import kernel

Tree = NDArray[np.float64]  # as SciPy's linkage: two children, height and size; child n + i is merge i


def average_linkage(read_row: Callable[[int], NDArray[Any]], n: int, most_rows: int = 1 << 30) -> Tree:
    """Cluster on similarity by the nearest-neighbour chain. Heights are 1 - similarity.

    A cluster is the sum of its members' rows. Beyond ``most_rows`` such sums, those of the smallest clusters are
    dropped, and summed again when they are needed.
    """
    members = {gene: [gene] for gene in range(n)}  # a cluster is named after one of its genes
    slot_of = np.arange(
        n, dtype=np.uint32
    )  # live clusters fill the first slots, so that a search shortens as they merge
    names, sizes, totals = list(range(n)), np.ones(n), np.empty(n)
    rows: dict[int, NDArray[np.float64]] = {}
    heights = np.zeros(n)
    merges: list[tuple[float, int, int]] = []
    chain: list[int] = []
    in_chain = np.zeros(n, bool)

    def row_of(cluster: int) -> NDArray[np.float64]:
        if cluster not in rows:
            if len(rows) >= most_rows:
                for dropped in sorted(rows, key=lambda one: len(members[one]))[: max(1, most_rows // 8)]:
                    del rows[dropped]
            rows[cluster] = read_row(members[cluster][0]).astype(np.float64)
            for gene in members[cluster][1:]:
                rows[cluster] += read_row(gene)
        return rows[cluster]

    while len(names) > 1:
        chain = chain or [names[0]]
        top = chain[-1]
        in_chain[top] = True
        previous = int(slot_of[chain[-2]]) if len(chain) > 1 else -1
        nearest = names[_nearest(row_of(top), slot_of, sizes[: len(names)], int(slot_of[top]), previous, totals)]
        if not in_chain[nearest]:
            chain.append(nearest)
            continue
        # The nearest is the previous cluster or, through rounding, an earlier one that ties with it.
        pair = chain.pop(), chain.pop()
        in_chain[list(pair)] = False
        height = max(1 - totals[previous] / len(members[top]), *heights[list(pair)])
        kept, gone = sorted(pair, key=lambda one: -len(members[one]))
        rows[kept] = row_of(kept) + row_of(gone)
        del rows[gone]
        freed, last = int(slot_of[gone]), names[-1]
        slot_of[members[gone]] = slot_of[kept]
        members[kept] += members.pop(gone)
        sizes[slot_of[kept]], heights[kept] = len(members[kept]), height
        if last != gone:
            slot_of[members[last]], names[freed], sizes[freed] = freed, last, len(members[last])
        names.pop()
        merges.append((height, kept, gone))
    return _as_tree(sorted(merges, key=lambda merge: merge[0]), n)


def _as_tree(merges: list[tuple[float, int, int]], n: int) -> Tree:
    node, size = list(range(n)), [1] * n
    tree = np.empty((len(merges), 4))
    for number, (height, kept, gone) in enumerate(merges):
        size[kept] += size[gone]
        tree[number] = *sorted((node[kept], node[gone])), height, size[kept]
        node[kept] = n + number
    return tree


def leaf_order(tree: Tree) -> list[int]:
    """Return the leaves from left to right."""
    n, children = len(tree) + 1, tree[:, :2].astype(int).tolist()
    order, pending = [], [2 * n - 2]
    while pending:
        if (node := pending.pop()) < n:
            order.append(node)
        else:
            pending += children[node - n][::-1]
    return order


@kernel
def _nearest(
    row: NDArray[np.float64],
    slot_of: NDArray[np.uint32],
    sizes: NDArray[np.float64],
    own: int,
    previous: int,
    totals: NDArray[np.float64],
) -> int:
    """Return the slot with the highest mean of ``row``, preferring ``previous``. The means are left in ``totals``."""
    totals[: len(sizes)] = 0
    for gene in range(len(row)):
        totals[slot_of[gene]] += row[gene]
    for slot in range(len(sizes)):
        totals[slot] /= sizes[slot]
    totals[own] = -np.inf
    best = previous if previous >= 0 else own
    highest = totals[best]
    for slot in range(len(sizes)):
        if totals[slot] > highest:
            best, highest = slot, totals[slot]
    return best
