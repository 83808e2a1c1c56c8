"""Every analysis keeps within --memory, as a whole process, and its dry run says how much it will take."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from contract import COMMANDS, command_line, output, write_inputs
from dask.utils import parse_bytes
from support import slow_but

import coexpr_dask as cx
from coexpr_dask.settings.register import ANALYSES

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the peak is read from /proc")

# Genes and samples. The slower analyses get smaller tables, or their own shape of input.
SHAPES = {"many genes": (4000, 30), "many samples": (400, 2000)}
OWN_SHAPES = {
    ("diff codc", "many samples"): (160, 2000),
    ("diff codc", "many genes"): (2000, 20),
    ("diff dgca", "many genes"): (2000, 30),
    ("diff discordant", "many genes"): (2000, 30),
    ("diff magic", "many samples"): (600, 2000),
    ("modules", "many genes"): (2500, 30),
    ("cells", "many genes"): (3000, 300),
    ("signatures", "many samples"): (22, 2000),
}
# By the name of the field, for every analysis that has it.
COSTLY = {
    "report": True,
    "resamples": 2,
    "gene_scores": True,
    "permutations": 2,
    "alpha": 1.0,
    "min_pp": 0.0,
    "min_difference": 0.0,
    "min_distance": 0.0,
    "min_score": 0.0,
    "bonferroni": False,
    "keep_ranks": True,
    "directional": True,
    "neighborhoods": True,
    "quality": True,
    "top": 500,
    "measures": ["spearman"],
    "normalisations": ["clr"],
    "repeats": 1,
    "folds": 2,
    "stop_size": 21,
    "fast": True,
}
RUN = """
import atexit, sys
atexit.register(lambda: print(open("/proc/self/status").read()))
sys.path.append(sys.argv.pop(1))
if sys.argv[1] == "spreads":
    import toy
from coexpr_dask.cli import main
main()
"""


def costly(command, n_genes, n_samples, out="out"):
    names = ANALYSES[command].settings.names()
    chosen = COSTLY | {"n_genes": n_genes, "sizes": [n_samples], "n_cores": 2}
    keywords = {name: value for name, value in chosen.items() if name in names}
    keywords |= write_inputs(command, n_genes, n_samples) | output(command, out)
    if "gene_sets" in names:
        genes = pd.read_parquet(
            keywords.get("expression") or keywords.get("cond1") or keywords["species"][0], columns=[]
        ).index.to_numpy()
        starts = np.random.default_rng(0).integers(len(genes) - 40, size=n_genes // 2)
        Path("sets.gmt").write_text(
            "".join("\t".join([f"s{n}", "", *genes[at : at + 40]]) + "\n" for n, at in enumerate(starts))
        )
        keywords["gene_sets"] = "sets.gmt"
    return keywords


def least_memory(command, keywords):
    """Return the least budget, or else the figure that a refusal asks for; and the dry run's memory under it."""
    kind, memory = ANALYSES[command].settings, "450MB"
    try:
        return memory, cx.plan_analysis(kind(**keywords, memory=memory))["memory_bytes"]
    except cx.ResourceError as refusal:
        memory = re.search(r"needs ([\d.]+ .B) of memory", str(refusal))[1]
    return memory, cx.plan_analysis(kind(**keywords, memory=memory))["memory_bytes"]


def peak_of(command, keywords):
    words = [sys.executable, "-c", RUN, str(Path(__file__).parent), *command_line(command, keywords), "--quiet"]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", done.stdout)[1])


def compiled_kernels():
    return {(file, file.stat().st_mtime_ns) for file in Path(cx.__file__).parent.rglob("*.nbc")}


@pytest.mark.parametrize("shape", slow_but(SHAPES, "many genes"))
@pytest.mark.parametrize("command", slow_but(COMMANDS, "compare"))
def test_the_peak_is_within_the_budget_and_near_the_dry_run(command, shape):
    assert_within_the_least_budget(command, costly(command, *OWN_SHAPES.get((command, shape), SHAPES[shape])))


def assert_within_the_least_budget(command, keywords):
    keywords["memory"], expected = least_memory(command, keywords)
    kernels, peak = compiled_kernels(), peak_of(command, keywords)
    if compiled_kernels() != kernels:  # compiling takes memory too, once after installing
        peak = peak_of(command, keywords | output(command, "again"))
    assert peak <= parse_bytes(keywords["memory"])
    assert expected == pytest.approx(peak, rel=0.25)


@pytest.mark.slow
@pytest.mark.parametrize("command", ["cells", "diff discordant"])
def test_inference_and_sparcc_keep_within_the_budget(command):
    keywords = costly(command, 1500, 4000 if command == "cells" else 30)
    if command == "cells":
        keywords |= {"fast": False, "repeats": 2}
    else:
        for side in ("cond1", "cond2"):
            np.exp2(pd.read_parquet(keywords[side])).round().to_parquet(keywords[side])
        keywords |= {"cor_method": "sparcc", "sparcc_draws": 20, "components": 5}
    assert_within_the_least_budget(command, keywords)


def test_a_parquet_file_with_large_row_groups_is_read_as_it_is(monkeypatch):
    table = cx.simulate_modules(300, 30)[0].astype(float)
    table.to_parquet("table.parquet", row_group_size=130)
    monkeypatch.setattr("coexpr_dask.io.frames._BLOCK_VALUES", 1500)
    read = cx.read_expression("table.parquet", transform="none")
    pd.testing.assert_frame_equal(read, table, check_exact=True, check_names=False)


@pytest.mark.parametrize(("n_genes", "n_samples"), [(600, 30), (600, 520), (520, 600)])
def test_an_eigengene_is_the_first_singular_vector_at_any_size(n_genes, n_samples):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(n_genes, n_samples)) + rng.normal(size=n_samples))
    standard = table.sub(table.mean(axis=1), axis=0).div(table.std(axis=1), axis=0)
    vector = np.linalg.svd(standard, full_matrices=False)[2][0]
    found = cx.module_eigengenes(table, pd.Series(1, table.index))["ME1"]
    np.testing.assert_allclose(found, vector * np.sign(vector @ standard.mean()), atol=1e-12)
