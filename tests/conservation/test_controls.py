"""Split-half, saturation and the method comparison, on planted truth."""

from pathlib import Path

import pytest
from support import read_tsv

import coexpr_dask as cx


@pytest.fixture(scope="module")
def simulation():
    return cx.simulate_species(800, 120, diverged=0.4, seed=3)


def test_split_half_shares_no_study_and_scores_above_another_species(simulation):
    sheet = simulation.sample_sheets[0]
    halves = cx.split_half(simulation.expression[0], sample_sheet=sheet, max_references=200)
    studies = [set(sheet.set_index("sample")["study"][samples]) for samples in halves.attrs["halves"]]
    assert [len(half) for half in studies] == [6, 6]
    assert studies[0].isdisjoint(studies[1])
    assert (len(halves), halves["n_ref"][0]) == (800, 200)
    between = cx.compare(*simulation.expression, simulation.orthologs, multicopy="strict").conservation
    assert halves["genome_logORS"].median() > between["genome_logORS"].median()
    assert halves["genome_logORS"].mean() > between["genome_logORS"].mean() + 0.5


def test_one_study_cannot_be_split(simulation):
    with pytest.raises(cx.InputError, match="120 and 0"):
        cx.split_half(simulation.expression[0], sample_sheet=simulation.sample_sheets[0].assign(study="only"))


@pytest.mark.slow
def test_saturation_rises_with_samples_to_the_full_run(simulation):
    table = cx.saturation(*simulation.expression, simulation.orthologs, sizes=[8, 20, 120], repeats=2)
    assert table["n_samples"].tolist() == [8, 8, 20, 20, 120]
    assert (table.groupby("n_samples")["median_genome_logORS"].mean().diff().dropna() > 0.1).all()
    full = cx.compare(*simulation.expression, simulation.orthologs, multicopy="strict").conservation
    assert table["median_genome_logORS"].iloc[-1] == pytest.approx(full["genome_logORS"].median())
    assert table.equals(cx.saturation(*simulation.expression, simulation.orthologs, sizes=[8, 20, 120], repeats=2))


def test_the_method_comparison_is_compare_for_each_method(small):
    table = cx.compare_methods(*small.expression, small.orthologs).set_index(["measure", "normalisation"])
    assert len(table) == 15
    for row, method in (
        (("kendall", "clr"), {"method": "pcc_clr", "cor_method": "kendall"}),
        (("mi", "none"), {"method": "mi"}),
    ):
        alone = cx.compare(*small.expression, small.orthologs, multicopy="strict", **method).conservation
        assert table["median_genome_logORS"][row] == pytest.approx(alone["genome_logORS"].median())


@pytest.mark.parametrize(
    ("command", "flags", "rows"),
    [
        ("split-half", [], 300),
        ("saturation", ["--sizes", "10,20", "--repeats", 2], 4),
        ("compare-methods", ["--measures", "pearson,mi", "--normalisations", "mr"], 2),
    ],
)
def test_each_control_is_a_command_with_a_figure(small_files, cli, command, flags, rows):
    inputs = small_files[:1] if command == "split-half" else small_files
    cli(command, *inputs, "--out", "out", *flags)
    assert len(read_tsv(f"out/{command.replace('-', '_')}.tsv")) == rows
    assert "data:image/svg+xml" in Path("out/report.html").read_text()
    assert "--overwrite" in cli(command, *inputs, "--out", "out", *flags, "--transform", "none", status=2).stderr
