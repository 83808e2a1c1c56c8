"""Another cut of a consensus reuses the resamples' TOMs and trees."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import coexpr_dask as cx
from coexpr_dask.modules import detect, side_toms, tom
from coexpr_dask.modules.products import add_product, add_upper_square

EXPRESSION = cx.simulate_modules(300, 40, n_modules=5)[0]
SETTINGS = {
    "power": 8,
    "resamples": 2,
    "block_size": 150,
    "n_cores": 1,
    "report": False,
    "overwrite": True,
    "original": True,
}
NEW_CUT = {"deep_split": 4, "min_module_size": 8, "merge_cut_height": 0.02}
TILES_A_TOM = 3


def search(out="out", **settings):
    return cx.find_modules(EXPRESSION, out, **SETTINGS | settings)


def kept_toms():
    return sorted(Path("out/.coexpr-checkpoints").rglob("c/0/0"))


def calls_of(monkeypatch, module, name):
    function, calls = getattr(module, name), []
    monkeypatch.setattr(module, name, lambda *arguments: calls.append(1) or function(*arguments))
    return calls


def assert_same_tables(found, expected):
    assert found.tables.keys() == expected.tables.keys()
    for name, table in expected.tables.items():
        assert_frame_equal(found.tables[name], table, check_exact=True)


@pytest.mark.parametrize("room_for", [3, 1])
def test_a_new_cut_computes_only_the_toms_that_had_no_room(monkeypatch, room_for):
    disk = 4 * (room_for + 0.5) * 4 * 300**2
    monkeypatch.setattr(side_toms, "free_bytes", lambda path: disk - side_toms.folder_bytes(path))
    fresh, first = search("fresh", keep_toms=False, **NEW_CUT), search()
    assert len(kept_toms()) == room_for
    tiles, trees = calls_of(monkeypatch, tom, "_tom_tile"), calls_of(monkeypatch, detect, "average_linkage")
    again = search(n_cores=2, **NEW_CUT)
    assert len(tiles) == (3 - room_for) * TILES_A_TOM
    assert len(trees) == 1  # the consensus's own
    assert_same_tables(again, fresh)
    assert not again.genes["stability"].equals(first.genes["stability"])


def test_a_damaged_tile_of_a_kept_tom_is_computed_again(monkeypatch):
    fresh, _ = search("fresh", **NEW_CUT), search()
    kept_toms()[0].write_bytes(bytes(4 * 150**2 + 4))
    tiles = calls_of(monkeypatch, tom, "_tom_tile")
    assert_same_tables(search(**NEW_CUT), fresh)
    assert len(tiles) == 1


def test_toms_that_no_longer_serve_are_deleted():
    search()
    earlier = kept_toms()
    search(seed=5)
    assert len(kept_toms()) == 3
    assert len(set(earlier) & set(kept_toms())) == 1  # that of all samples
    search(seed=5, keep_toms=False)
    assert not kept_toms()


@pytest.mark.parametrize(("height", "width", "depth"), [(1, 1, 1), (7, 3, 1), (2, 9, 40)])
def test_products_are_added_in_place(height, width, depth):
    rng = np.random.default_rng(0)
    left, right = rng.random((height, depth), np.float32), rng.random((width, depth), np.float32)
    total, square = np.ones((height, width), np.float32), np.ones((height, height), np.float32)
    add_product(total, left, right)
    add_upper_square(square, left)
    assert_allclose(total, 1 + left @ right.T, rtol=1e-5)
    assert_allclose(square, 1 + np.triu(left @ left.T), rtol=1e-5)
    with pytest.raises(ValueError, match="float32"):
        add_product(total, left.astype(float), right)
