"""Ortholog tables as users bring them."""

import re
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from support import GENES, INPUTS, by_pair, pair_set, read_tsv

import coexpr_dask as cx
from coexpr_dask.io.affixes import strip_suffix

CLEAN = read_tsv(INPUTS / "orthologs.tsv")
SPECIES = INPUTS / "sp1.tsv", INPUTS / "sp2.tsv"
IDS = [read_tsv(path, index_col=0).index for path in SPECIES]
LAYOUTS = sorted(path for path in (INPUTS / "orthologs").rglob("*") if path.is_file())


def scores(orthologs, **options):
    table = cx.compare(*SPECIES, orthologs, genome_background=False, **options).conservation
    return by_pair(table)[["type", "copies_sp1", "copies_sp2", "n_ref", "CCS"]]


def test_copies_are_counted_before_absent_genes_are_dropped():
    expected = by_pair(read_tsv(INPUTS / "orthologs_expected.tsv"))
    table = by_pair(cx.read_orthologs(INPUTS / "orthologs.tsv"))
    assert table.index.equals(expected.index)
    assert table["type"].value_counts().to_dict() == {"1:1": 38, "1:N": 13, "N:M": 10, "N:1": 9}
    result = cx.compare(*SPECIES, CLEAN, method="pcc")
    table = result.conservation.set_index("gene_sp1")
    assert (len(table), table["n_ref"].iloc[0], table["type"]["AVP3G00480"]) == (67, 36, "1:N")
    assert table["CCS"]["AVP2G00320"] == pytest.approx(-0.56, abs=0.01)
    assert result.skipped["reason"].str.contains("not in the expression matrix").sum() == 3


@pytest.mark.parametrize("path", LAYOUTS, ids=lambda path: path.name)
def test_every_layout_gives_the_clean_result(path):
    assert pair_set(cx.read_orthologs(path, genes=IDS)) == pair_set(CLEAN)
    pd.testing.assert_frame_equal(scores(path), scores(CLEAN))


def test_columns_in_another_order_and_row_names_from_r():
    read_tsv(INPUTS / "orthologs/N0.tsv").iloc[:, ::-1].to_csv("reversed.csv", index=False)
    CLEAN.to_csv("write_table.txt", sep=" ", index_label=False)
    for path in ("reversed.csv", "write_table.txt"):
        assert pair_set(cx.read_orthologs(path, genes=IDS)) == pair_set(CLEAN)


def test_a_line_break_inside_a_cell_loses_no_pair_silently():
    CLEAN.assign(note="two\nlines")[["gene_sp1", "note", "gene_sp2"]].to_csv("notes.csv", index=False)
    with pytest.raises(cx.InputError, match="line 2: a quote is not closed"):
        cx.read_orthologs("notes.csv")


def test_species_can_be_named():
    path = INPUTS / "orthologs/Orthogroups.tsv"
    assert pair_set(cx.read_orthologs(path, species=("avora prima", "Bruma_secunda"))) == pair_set(CLEAN)
    for species in (None, ("Avora_prima", "Homo_sapiens")):
        with pytest.raises(cx.InputError, match="Avora_prima, Bruma_secunda, Cirra_tertia"):
            cx.read_orthologs(path, species=species)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("orthologs_species_swapped.tsv", "match when the species are swapped"),
        ("orthologs_protein_ids.tsv", r"(?s)like AVP1G00010\.1, .* has AVP1G00010, .*--strip-suffix"),
        ("orthologs_no_one_to_one.tsv", "Too few reference pairs in .*: 0, .*--all-references"),
        ("Orthogroups.GeneCount.tsv", "gene counts, not gene ids. Use Orthogroups.tsv"),
        ("download_is_a_web_page.tsv", "HTML"),
    ],
)
def test_bad_tables_are_refused_by_name(cli, name, message):
    error = cli("compare", *SPECIES, "--orthologs", INPUTS / "bad" / name, "--out", "out", status=2).stderr
    assert re.search(message, error), error
    assert name in error
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("name", "notice", "options"),
    [
        ("orthologs_repeated_rows.tsv", "8 repeated pairs count once", {}),
        ("orthologs_wrong_type.tsv", "32 pairs labelled 1:1 are not", {}),
        ("orthologs_protein_ids.tsv", "", {"strip_suffix": True}),
    ],
)
def test_doubtful_tables_are_mended_with_a_notice(caplog, name, notice, options):
    pd.testing.assert_frame_equal(scores(INPUTS / "bad" / name, **options), scores(CLEAN))
    assert notice in caplog.text


def test_a_polyploid_runs_on_all_references():
    table = scores(INPUTS / "bad/orthologs_no_one_to_one.tsv", use_only_1to1=False)
    assert (table["n_ref"] == len(table)).all()


def test_ids_that_match_nothing_show_both_sides():
    with pytest.raises(cx.InputError, match=r"(?s)None of .* like x.* has AVP1G00010.*--id-map"):
        scores(CLEAN.assign(gene_sp1="x" + CLEAN["gene_sp1"]))


def test_an_id_map_serves_the_ortholog_table():
    proteins = {gene: f"XP_{number}" for number, gene in enumerate(CLEAN["gene_sp2"].unique())}
    Path("map.csv").write_text("protein,gene\n" + "".join(f"{protein},{gene}\n" for gene, protein in proteins.items()))
    pd.testing.assert_frame_equal(scores(CLEAN.replace(proteins), id_map="map.csv"), scores(CLEAN))


def test_a_given_type_keeps_a_filtered_duplicate_out_of_the_reference():
    filtered = cx.read_orthologs(CLEAN).drop_duplicates("gene_sp1").drop_duplicates("gene_sp2")
    assert scores(filtered)["n_ref"].iloc[0] == 36
    assert scores(filtered[GENES])["n_ref"].iloc[0] > 36
    assert scores(filtered.replace({"type": {"1:1": "01:01"}}))["n_ref"].iloc[0] == 36


@pytest.mark.parametrize(
    ("given_id", "bare"),
    [
        ("ENSG00000141510.18", "ENSG00000141510"),
        ("Brsec.004G000400.1.p", "Brsec.004G000400"),
        ("Bradi1g01420.v3.2", "Bradi1g01420"),
        ("Zm00001eb000010_T001", "Zm00001eb000010"),
        ("g12.t1", "g12"),
        ("Brsec.004G000400", "Brsec.004G000400"),
        ("MSTRG.1234", "MSTRG.1234"),
    ],
)
def test_suffixes(given_id, bare):
    assert strip_suffix(given_id) == bare


def test_stripping_spares_a_species_whose_ids_match_as_they_are():
    worm = {gene: f"F{number // 6}H3.{number % 6 + 1}" for number, gene in enumerate(IDS[1])}
    second = read_tsv(SPECIES[1], index_col=0).rename(index=worm)
    result = cx.compare(INPUTS / "bad/version_suffix_ids.tsv", second, CLEAN.replace(worm), strip_suffix=True)
    assert set(result.similarities["sp2"].genes) == set(worm.values())


def test_a_giant_orthogroup_is_refused_before_it_is_expanded():
    cells = (", ".join(f"{letter}{number}" for number in range(50_000)) for letter in "ab")
    Path("groups.tsv").write_text("Orthogroup\tA\tB\nOG1\tx\ty\nOG_giant\t" + "\t".join(cells) + "\n")
    with pytest.raises(cx.InputError, match=r"limit of 2,000,000.*OG_giant, has 2,500,000,000"):
        cx.read_orthologs("groups.tsv")


@given(
    delimiter=st.sampled_from(["\t", ",", ";", " ", ", "]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    header=st.sampled_from([None, GENES, ["Gene_SP1", "GENE_SP2"], ["Avora", "Bruma"], ["query", "subject"]]),
    title=st.sampled_from([[], ["# reciprocal best hits"], ["Orthologs", ""]]),
    blanks=st.lists(st.integers(0, 70), max_size=3),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    prefix=st.sampled_from(["", "é"]),
)
def test_any_way_of_saving_gives_the_same_pairs(delimiter, newline, header, title, blanks, encoding, prefix):
    expected = prefix + CLEAN
    lines = [delimiter.join(pair) for pair in expected.to_numpy()]
    for place in blanks:
        lines.insert(place, "")
    Path("pairs.txt").write_bytes(
        newline.join([*title, *([delimiter.join(header)] if header else []), *lines]).encode(encoding)
    )
    assert pair_set(cx.read_orthologs("pairs.txt")) == pair_set(expected)


@settings(max_examples=300)
@given(
    path=st.sampled_from([INPUTS / "orthologs.tsv", *LAYOUTS]),
    start=st.integers(0, 150) | st.integers(0, 3000),
    length=st.integers(0, 12) | st.integers(0, 50_000),
    insert=st.binary(max_size=3) | st.sampled_from([b'"', b"\t", b"\n", b",", b"#"]),
)
@pytest.mark.slow
def test_a_mangled_table_gives_pairs_or_a_clear_error(path, start, length, insert):
    content = path.read_bytes()
    Path("mangled.txt").write_bytes(content[:start] + insert + content[start + length :])
    try:
        pairs = cx.read_orthologs("mangled.txt", genes=IDS)
    except cx.InputError as error:
        assert "mangled.txt" in str(error)
    else:
        assert not pairs.duplicated(GENES).any()
