"""Stores are reused only when they should be, survive a kill, and never give wrong data."""

import gc
import json
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from support import DATA, INPUTS, read_tsv, run_until, slow_but, snapshot

import coexpr_dask as cx
from coexpr_dask.blocks.engine import Engine
from coexpr_dask.similarity import tasks


def test_the_cache_is_keyed_by_content(small):
    table = small.expression[0].abs()  # so that it can take a log
    first = cx.calculate_pcc_mr(table, cache_dir="cache")
    before = snapshot(first.path)
    table.to_csv("same.csv")
    for same in (table.iloc[::-1], "same.csv", cx.ingest(table, "same.zarr"), xr.DataArray(table)):
        assert cx.calculate_pcc_mr(same, cache_dir="cache", block_size=64).path == first.path
    assert snapshot(first.path) == before

    nudged, swapped = table.copy(), table.set_axis(np.roll(table.index, 1))
    nudged.iloc[150, 7] += 1e-9
    others = [cx.calculate_pcc_mr(other, cache_dir="cache") for other in (nudged, swapped, table.iloc[:, 1:])]
    sheet = small.sample_sheets[0]
    for settings in (
        {"method": "pcc"},
        {"cor_method": "spearman"},
        {"dtype": "float32"},
        {"transform": "log2"},
        {"min_expression": 7},
        {"method": "mi", "n_bins": 4},
        {"method": "mi", "n_bins": 5},
        {"sample_sheet": sheet[:20]},
        {"sample_sheet": sheet[1:21]},
        {"sample_sheet": sheet, "center_by": "study"},
    ):
        others.append(cx.calculate_pcc_mr(table, cache_dir="cache", **settings))
    assert len({first.path, *(other.path for other in others)}) == len(others) + 1


def test_listing_and_clearing_a_cache_touch_only_its_entries(small, cli):
    for method in ("pcc", "pcc_mr"):
        cx.calculate_similarity(small.expression[0], method, cache_dir="cache")
    cx.calculate_pcc_mr(small.expression[1], store="cache/mine.zarr")
    Path("cache/notes.txt").write_text("keep")
    assert sorted(cx.cache_list("cache")["method"]) == ["pcc", "pcc_mr"]
    assert cx.cache_clear("cache", method="pcc") == 1
    assert cli("cache-list", "cache").stdout.count("pcc_mr") == 1
    cli("cache-clear", "cache")
    assert cx.cache_list("cache").empty
    assert sorted(path.name for path in Path("cache").glob("[!.]*")) == ["mine.zarr", "notes.txt"]


def test_other_settings_need_overwrite_and_old_handles_then_refuse(small):
    old = cx.calculate_pcc_mr(small.expression[0], store="s.zarr")
    before = snapshot("s.zarr")
    with pytest.raises(cx.StoreError, match="other inputs or settings"):
        cx.calculate_pcc_mr(small.expression[1], store="s.zarr")
    with pytest.raises(cx.InputError):
        cx.calculate_pcc_mr(small.expression[1].iloc[:, :2], store="s.zarr", overwrite=True)
    assert snapshot("s.zarr") == before
    assert cx.calculate_pcc_mr(small.expression[1], store="s.zarr", overwrite=True).genes[0].startswith("B")
    with pytest.raises(cx.StoreError, match="removed or replaced"):
        old.neighbors(old.genes[0])


@pytest.mark.parametrize("settings", [{}, {"method": "pcc"}, {"method": "mi_clr"}, {"keep_ranks": True}])
@pytest.mark.filterwarnings("error")
def test_a_finished_store_opens_in_plain_xarray(small, settings):
    network = cx.calculate_similarity(small.expression[0], store="s.zarr", block_size=128, **settings)
    plain = xr.open_zarr("s.zarr", consolidated=False)
    assert plain["similarity"].dims == ("gene", "partner")
    assert plain["partner"].to_numpy().tolist() == small.expression[0].index.tolist()
    assert_allclose(plain["similarity"], network.to_xarray(), atol=1e-7)
    assert plain.attrs["method"] == settings.get("method", "pcc_mr")
    assert set(plain.data_vars) == ({"similarity", "rank"} if "keep_ranks" in settings else {"similarity"})


def test_an_expression_store_opens_in_plain_xarray(cli):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 1101))).rename(
        index="g{}".format, columns="s{}".format
    )
    table.iloc[3, 4] = np.nan
    handle = cx.ingest(table, "e.zarr")
    assert min(handle.matrix.grid) > 1
    plain = xr.open_zarr("e.zarr", consolidated=False)["expression"]
    assert plain.dims == ("gene", "sample")
    for values in (plain, handle.to_xarray(), handle.to_pandas()):
        assert_array_equal(values, table)
    assert "1101" in cli("info", "e.zarr", "--verify").stdout


def test_format_1_stores_still_open():
    table = read_tsv(INPUTS / "sp1.tsv", index_col=0)
    assert_array_equal(cx.read_expression(DATA / "stores/expression-1.zarr"), table)
    network = cx.open_similarity(DATA / "stores/similarity-1.zarr")
    assert_allclose(network.to_pandas().loc[table.index, table.index], np.corrcoef(table), atol=2e-5)


def test_format_1_ranks_and_toms_still_open():
    table = read_tsv(INPUTS / "sp1.tsv", index_col=0)
    r = table.T.corr()
    ranked, tom = (cx.open_similarity(DATA / f"stores/{name}-1.zarr") for name in ("ranks", "tom"))
    ranks = r.rank(axis=1, ascending=False)
    assert_array_equal(ranked.ranks().to_pandas().loc[r.index, r.index], ranks)
    mutual = 1 - np.log(ranks * ranks.T) / (2 * np.log(len(r)))
    assert_allclose(ranked.to_pandas().loc[r.index, r.index], mutual, atol=1e-6)
    a = ((1 + r.to_numpy()) / 2) ** 6 - np.eye(len(r))
    overlap = (a @ a + a) / (np.minimum.outer(a.sum(0), a.sum(0)) + 1 - a)
    np.fill_diagonal(overlap, 1)
    assert_allclose(tom.to_pandas().loc[r.index, r.index], overlap, atol=1e-6)


def test_a_newer_format_is_neither_read_nor_replaced(small):
    cx.calculate_pcc_mr(small.expression[0], store="s.zarr")
    metadata = json.loads(Path("s.zarr/zarr.json").read_text())
    metadata["attributes"]["coexpr_dask_format"] = 99
    Path("s.zarr/zarr.json").write_text(json.dumps(metadata))
    with pytest.raises(cx.StoreError, match="format 99"):
        cx.calculate_pcc_mr(small.expression[0], store="s.zarr", overwrite=True)


def flip(chunk):
    content = bytearray(chunk.read_bytes())
    content[len(content) // 2] ^= 1
    chunk.write_bytes(content)


DAMAGE = {
    "missing": Path.unlink,
    "cut": lambda chunk: chunk.write_bytes(chunk.read_bytes()[:-9]),
    "empty": lambda chunk: chunk.write_bytes(b""),
    "flipped": flip,
}


@pytest.mark.parametrize("chunk", slow_but(["similarity/c/0/2", "gene/c/0"], "similarity/c/0/2"))
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_chunk_is_named_and_overwrite_mends_it(small_files, cli, damage, chunk):
    command = "compare", *small_files, "--out", "out", "--block-size", 100, "--no-report"
    cli(*command)
    result = Path("out/conservation.tsv").read_text()
    DAMAGE[damage](Path("out/sp2.zarr", chunk))
    with pytest.raises(cx.DamagedStoreError, match=chunk):
        cx.open_similarity("out/sp2.zarr").to_xarray().load()
    assert chunk in cli("info", "out/sp2.zarr", "--verify", status=2).stderr
    assert chunk in cli(*command, status=2).stderr
    cli(*command, "--overwrite")
    assert Path("out/conservation.tsv").read_text() == result


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_expression_store_is_refused(small, damage):
    cx.ingest(small.expression[0], "e.zarr")
    DAMAGE[damage](Path("e.zarr/expression/c/0/0"))
    with pytest.raises(cx.DamagedStoreError, match="expression/c/0/0"):
        cx.calculate_pcc_mr("e.zarr")


@pytest.mark.parametrize(
    ("place", "calls"),
    slow_but(
        [
            ("expression/c", 2),
            (".coexpr-dask.json", 1),
            (".sp1.zarr.draft", 3),
            ("work/vectors", 2),
            ("work/scores/c", 6),
            ("work/rows", 3),
            ("sp2.zarr/similarity/c", 8),
            ("sp1.zarr/work/scores/c", 14),
            ("sp2.zarr/zarr.json", 2),
            (".coexpr-checkpoints", 3),
            ("summary.tsv", 1),
        ],
        ("work/scores/c", 6),
        ("sp2.zarr/similarity/c", 8),
    ),
)
@pytest.mark.posix
def test_the_same_command_resumes_after_sigkill(small_files, cli, place, calls):
    command = "compare", *small_files, "--block-size", "64", "--no-report", "--out"
    killed = run_until(signal.SIGKILL, place, calls, *command, "out")
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    assert not Path("out/run.json").exists()
    cli(*command, "out")
    cli(*command, "clean")
    assert Path("out/conservation.tsv").read_text() == Path("clean/conservation.tsv").read_text()
    left = [{path.relative_to(folder) for path in Path(folder).rglob("*")} for folder in ("out", "clean")]
    assert not {
        path for path in left[0] - left[1] if "build-" not in path.name and ".coexpr-checkpoints" not in path.parts
    }


@pytest.mark.parametrize("task", [tasks.ScoreRows, tasks.WriteMeasure])
def test_a_resume_redoes_only_unfinished_blocks_in_the_recorded_order(small, monkeypatch, task):
    table, method = small.expression[0], "pcc" if task is tasks.WriteMeasure else "pcc_mr"
    run, done, write, written = task.__call__, [], tasks.write_mirrored, []

    def fail_once(self, item):
        if len(done) == 3 and not Path("mended").exists():
            raise OSError(28, "No space left on device")
        done.append(item)
        return run(self, item)

    monkeypatch.setattr(task, "__call__", fail_once)
    monkeypatch.setattr(tasks, "write_mirrored", lambda *tile: (written.append(frozenset(tile[1:3])), write(*tile)))
    with pytest.raises(OSError, match="No space"):
        cx.calculate_similarity(table, method, store="s.zarr", block_size=50, n_cores=1)
    with pytest.raises(cx.StoreError, match="unfinished"):
        cx.open_similarity("s.zarr")
    assert not Path("s.zarr/similarity/zarr.json").exists()
    Path("mended").touch()
    resumed = cx.calculate_similarity(table.iloc[::-1], method, store="s.zarr", block_size=64)
    assert len(done) == len(set(done)) == 6
    assert len(written) == len(set(written)) == 21
    assert_array_equal(resumed.to_xarray(), cx.calculate_similarity(table, method, block_size=50).to_xarray())


@pytest.mark.parametrize("keep_ranks", [False, True])
@pytest.mark.parametrize("joins", [1, 4, 9])
def test_a_resume_finishes_a_row_that_stopped_among_its_joins(small, monkeypatch, joins, keep_ranks):
    build = partial(cx.calculate_pcc_mr, small.expression[0], block_size=60, keep_ranks=keep_ranks, n_cores=1)
    write, left, joined = tasks.write_mirrored, iter(range(joins, -1, -1)), []
    with monkeypatch.context() as patch:
        patch.setattr(tasks, "write_mirrored", lambda *tile: (1 / next(left), write(*tile)))
        with pytest.raises(ZeroDivisionError):
            build(store="s.zarr")
    with monkeypatch.context() as patch:
        patch.setattr(tasks, "write_mirrored", lambda *tile: (joined.append(tile[1:3]), write(*tile)))
        resumed = build(store="s.zarr")
    side = -(-len(resumed.genes) // 60)
    assert len(joined) == side * (side + 1) // 2 - joins
    assert_array_equal(resumed.to_xarray(), build().to_xarray())


def test_a_resume_mends_chunks_that_were_damaged_meanwhile(small, monkeypatch):
    table = small.expression[0]
    with monkeypatch.context() as patch:
        patch.setattr("coexpr_dask.blocks.store.Store.finish", lambda *_, **__: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            cx.calculate_pcc_mr(table, store="s.zarr", block_size=100)
    flip(Path("s.zarr/similarity/c/2/1"))
    assert_array_equal(
        cx.calculate_pcc_mr(table, store="s.zarr").to_xarray(), cx.calculate_pcc_mr(table, block_size=100).to_xarray()
    )


def test_two_builders_of_one_store_share_it(small):
    with ThreadPoolExecutor(2) as pool:
        builds = [pool.submit(cx.calculate_pcc_mr, small.expression[0], cache_dir="cache", block_size=20) for _ in "ab"]
    first, second = (build.result() for build in builds)
    assert first.attrs["build"] == second.attrs["build"]
    assert not first.store.damage(Engine())


def test_a_scratch_store_lives_as_long_as_its_handle_or_its_array(small):
    array = cx.calculate_pcc_mr(small.expression[0]).to_xarray()
    gc.collect()
    assert float(array[0, 0]) == 1
    del array
    gc.collect()
    assert not list(Path().iterdir())


def test_a_moved_store_still_opens(small):
    expected = cx.calculate_pcc_mr(small.expression[0], store="s.zarr").to_pandas()
    shutil.move("s.zarr", "elsewhere")
    pd.testing.assert_frame_equal(cx.open_similarity("elsewhere").to_pandas(), expected)
