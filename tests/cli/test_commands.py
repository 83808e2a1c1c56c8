"""The command line, the output folder, and refusals that lose nothing."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
import xarray as xr
from support import by_pair, read_tsv, snapshot

import coexpr_dask as cx
from coexpr_dask.blocks.plan import MemoryPlan, memory_limit


def test_the_demo_finds_what_it_planted(cli):
    result = cli("demo")
    conserved, diverged = map(int, re.findall(r"Planted as .*\((\d+)%\)", result.stderr))
    assert conserved > 85
    assert diverged < 6
    assert result.stdout == ""
    inputs = [f"coexpr-demo/inputs/{name}.tsv" for name in ("sp1", "sp2", "orthologs")]
    again = cx.compare(*inputs, genome_background=False).conservation
    pd.testing.assert_series_equal(again["CCS"], read_tsv("coexpr-demo/conservation.tsv")["CCS"], atol=1e-8)


@pytest.mark.parametrize("command", [[], ["compare"], ["diff", "dgca"]])
def test_help_loads_no_heavy_library(command):
    code = (
        "import sys; from coexpr_dask.cli import main; main(sys.argv[1:], standalone_mode=False); "
        "print({'numpy', 'pandas', 'dask', 'zarr', 'numba'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, *command, "--help"], text=True).endswith("set()\n")


def test_every_public_name_resolves():
    assert all(getattr(cx, name) for name in cx.__all__)


def test_compare_writes_its_files_and_reuses_them(small, small_files, cli):
    assert cli("compare", *small_files, "--out", "out", "--quiet", "--p-adjust", "none").output == ""
    names = {"conservation.tsv", "skipped.tsv", "summary.tsv", "report.html", "run.json", "sp1.zarr", "sp2.zarr"}
    assert {path.name for path in Path("out").glob("[!.]*")} == names | {"role_changes.tsv", "reliability.tsv"}
    expected = cx.compare(*small.expression, small.orthologs, p_adjust_method="none").conservation
    pd.testing.assert_frame_equal(by_pair(read_tsv("out/conservation.tsv")), by_pair(expected), check_dtype=False)
    stores = snapshot("out/sp1.zarr") | snapshot("out/sp2.zarr")
    cli("compare", *small_files, "--out", "out", "--p-adjust", "BY", "--overwrite")
    run = json.loads(Path("out/run.json").read_text())
    assert [one["reused"] for one in run["inputs"]] == [True, True]
    assert "genome background" not in run["timings"]
    assert snapshot("out/sp1.zarr") | snapshot("out/sp2.zarr") == stores


def test_overwrite_replaces_only_what_we_wrote(small_files, cli):
    cli("compare", *small_files, "--out", "out")
    Path("out/notes.txt").write_text("mine")
    before = snapshot("out/sp1.zarr"), Path("out/conservation.tsv").read_text()
    changed = "compare", *small_files, "--out", "out", "--no-genome-background", "--no-report"
    assert "--overwrite" in cli(*changed, status=2).stderr
    assert (snapshot("out/sp1.zarr"), Path("out/conservation.tsv").read_text()) == before
    cli(*changed, "--overwrite")
    assert "pvalue" not in read_tsv("out/conservation.tsv")
    assert not Path("out/report.html").exists()
    assert Path("out/notes.txt").read_text() == "mine"
    assert snapshot("out/sp1.zarr") == before[0]
    Path("out/report.html").write_text("mine too")
    assert "report.html" in cli("compare", *small_files, "--out", "out", "--overwrite", status=2).stderr


def test_overwrite_never_destroys_an_input(small_files, cli):
    cli("compare", *small_files, "--out", "out", "--no-report")
    stores = snapshot("out/sp1.zarr") | snapshot("out/sp2.zarr")
    cli("compare", "out/sp1.zarr", "out/sp2.zarr", *small_files[2:], "--out", "out", "--overwrite", "--directional")
    assert snapshot("out/sp1.zarr") | snapshot("out/sp2.zarr") == stores
    before = Path("out/conservation.tsv").read_text()
    own_output = "compare", *small_files[:3], "out/conservation.tsv", "--out", "out", "--overwrite"
    assert "is an input" in cli(*own_output, "--multicopy", "strict", status=2).stderr
    assert Path("out/conservation.tsv").read_text() == before


@pytest.mark.parametrize("overwrite", [[], ["--overwrite"]])
@pytest.mark.parametrize("command", ["compare", "similarity", "ingest", "demo"])
def test_someone_elses_files_are_never_touched(small_files, cli, command, overwrite):
    Path("folder").mkdir()
    Path("folder/conservation.tsv").write_text("a year of work")
    xr.Dataset({"x": ("n", [1, 2])}).to_zarr("foreign.zarr", consolidated=False)
    before = snapshot(".")
    inputs = {"compare": small_files, "demo": ["--genes", 100]}.get(command, ["sp1.tsv"])
    for out in ("folder", "foreign.zarr", "sp1.tsv", "."):
        assert "Error" in cli(command, *inputs, "--out", out, *overwrite, status=2).stderr
    assert snapshot(".") == before


def test_a_file_put_inside_a_store_stops_its_replacement(small_files, cli):
    cli("similarity", "sp1.tsv", "--out", "s.zarr")
    Path("s.zarr/notes.txt").write_text("mine")
    assert "notes.txt" in cli("similarity", "sp2.tsv", "--out", "s.zarr", "--overwrite", status=2).stderr


@pytest.mark.parametrize("command", ["compare", "similarity"])
def test_too_little_disk_is_refused_before_any_store_is_begun(small_files, cli, monkeypatch, command):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=200_000))
    inputs = small_files if command == "compare" else small_files[:1]
    assert "Too little disk" in cli(command, *inputs, "--out", "out", status=2).stderr
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--memory", "2"], "with a unit"),
        (["--memory", "lots"], "like 2GB"),
        (["--alpha", "5"], "alpha"),
        (["--method", "mi_clr", "--cor-method", "kendall"], "mutual information"),
        (["--center-by", "study"], "--sample-sheet"),
        (["--id-map", "absent.tsv"], "absent.tsv: no such file"),
        (["--cache-dir", "nosuch://bucket/cache"], "Cannot use the URL"),
    ],
)
def test_bad_options_are_refused(small_files, cli, flags, message):
    assert message in cli("compare", *small_files, "--out", "out", *flags, status=2).stderr
    assert not Path("out").exists()


def test_too_few_references_are_refused(small, small_files, cli):
    cx.read_orthologs(small.orthologs).query("type == '1:1'")[:9].to_csv("orthologs.tsv", sep="\t", index=False)
    assert (
        "Too few reference pairs in orthologs.tsv: 9" in cli("compare", *small_files, "--out", "out", status=2).stderr
    )


def test_a_dry_run_describes_the_job_and_writes_nothing(small_files, cli):
    before = snapshot(".")
    text = cli("compare", *small_files, "--out", "new/out", "--dry-run").stdout
    for expected in ("300 genes", "30 samples", "171 of 171 ortholog ids", "1:1 75", "reference pairs  75"):
        assert expected in text
    assert re.search(r"memory \d+ MB, disk \d+ .B, time \d+ s", text)
    assert snapshot(".") == before
    assert not Path("new").exists()


def test_stores_serve_as_inputs(small_files, cli):
    cli("compare", *small_files, "--out", "direct", "--cor-method", "spearman", "--no-report")
    cli("similarity", "sp1.tsv", "--out", "sp1.zarr", "--cor-method", "spearman")
    cli("ingest", "sp2.tsv", "--out", "sp2.zarr")
    from_stores = "compare", "sp1.zarr", "sp2.zarr", *small_files[2:], "--out", "stored", "--no-report"
    assert "one method" in cli(*from_stores, "--cor-method", "pearson", status=2).stderr
    cli(*from_stores)
    pd.testing.assert_frame_equal(read_tsv("stored/conservation.tsv"), read_tsv("direct/conservation.tsv"), atol=1e-6)
    assert re.search(r"measure\s+spearman", cli("info", "sp1.zarr").stdout)


def test_blocks_shrink_with_the_budget_before_threads_are_given_up():
    def task_bytes(size):
        return size * 100_000 * 4

    sizes = {}
    for memory in ("2GB", "1GB", "550MB"):
        plan = MemoryPlan.for_process(2, memory)
        size = plan.block_size(100_000, task_bytes)
        sizes[memory] = size, plan.concurrency(task_bytes(size), "rows")
    assert sizes == {"2GB": (1024, 2), "1GB": (512, 2), "550MB": (256, 1)}
    with pytest.raises(cx.ResourceError, match="Raise --memory"):
        plan.concurrency(task_bytes(1024), "rows")


def test_a_slurm_jobs_limit_is_respected(monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "1024")
    assert memory_limit() == 2**30
    assert MemoryPlan.for_process(16, None).pool < 0.5e9


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.slow
def test_the_measured_peak_keeps_to_the_budget():
    cx.simulate_species(12_000, 30, n_species=2).expression[0].to_csv("big.csv")
    code = (
        "import coexpr_dask as cx, re; cx.calculate_pcc_mr('big.csv', memory='480MB', n_cores=8);"
        "print(re.search(r'VmHWM:\\s+(\\d+)', open('/proc/self/status').read())[1])"
    )
    assert 1024 * int(subprocess.check_output([sys.executable, "-c", code])) < 480e6
