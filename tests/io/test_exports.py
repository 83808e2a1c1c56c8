"""Edge files, and awkward names and archives."""

import io
import tracemalloc
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest
from support import snapshot

import coexpr_dask as cx
from coexpr_dask.io import network_files
from coexpr_dask.io.network_files import write_edges
from coexpr_dask.io.tsv import write_tsv
from coexpr_dask.similarity.edges import edge_list_bytes

NAMES = ["e.tsv", "e.tsv.gz", "e.parquet", "e.graphml"]


def star(*genes):
    return pd.DataFrame({"gene": genes, "partner": "hub", "similarity": 0.5})


@pytest.mark.parametrize("name", NAMES)
def test_only_the_same_edges_may_be_written_again_unasked(name):
    write_edges(star("a", "b"), name)
    before = snapshot(".")
    write_edges(star("a", "b"), name)
    for other in (star("a"), star("a", "c"), star("a", "b", "c")):
        with pytest.raises(cx.StoreError, match="--overwrite"):
            write_edges(other, name)
    assert snapshot(".") == before


def test_a_failed_write_leaves_the_earlier_file(monkeypatch):
    def fill_the_disk(table, file):
        file.write(b"gene")
        raise OSError("No space left on device")

    write_edges(star("a"), "e.tsv")
    before = snapshot(".")
    monkeypatch.setattr(network_files, "write_tsv", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        write_edges(star("b"), "e.tsv", overwrite=True)
    assert snapshot(".") == before


@pytest.mark.parametrize("which", [{"top": 999}, {"threshold": -1}])
def test_edges_take_no_more_memory_than_is_said(which):
    network = cx.calculate_similarity(cx.simulate_modules(1000, 20, n_modules=2)[0], store="s.zarr")
    network.edges(top=1)  # compiles
    tracemalloc.start()
    try:
        edges = network.edges(**which, memory="450MB", n_cores=1)
        write_edges(edges, "e.tsv")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < edge_list_bytes(len(edges))


def test_graphml_keeps_every_id_that_xml_allows():
    genes = ["a b", "a\tb", "a\nb", "a\rb", "<&\"'>", "é\U0001f331", "a\x85b"]
    write_edges(star(*genes), "e.graphml")
    assert [edge.get("source") for edge in ElementTree.parse("e.graphml").findall(".//{*}edge")] == genes


@pytest.mark.parametrize("character", ["\0", "\x0b", "\x1b", "\uffff", "\udce9"], ids=ascii)
def test_graphml_refuses_an_id_that_xml_forbids(character):
    with pytest.raises(cx.InputError, match="GraphML cannot hold"):
        write_edges(star("a", f"a{character}"), "e.graphml")
    assert not snapshot(".")


def test_text_that_is_not_utf8_is_escaped():
    write_tsv(pd.DataFrame({"caf\udce9": ["\udce9", "\udce8"]}), file := io.BytesIO())
    assert file.getvalue().split() == [rb"caf\udce9", rb"\udce9", rb"\udce8"]


def test_a_tilde_that_names_no_home_is_part_of_the_name():
    write_edges(star("a"), "~$e.tsv")
    assert Path("~$e.tsv").exists()


@pytest.mark.parametrize(("place", "value", "message"), [(8, 1, "password"), (10, 9, "method")])
def test_a_zip_that_cannot_be_opened_is_refused(place, value, message):
    with zipfile.ZipFile("t.zip", "w") as archive:
        archive.writestr("t.tsv", "gene\ta\nx\t1\n")
    content = bytearray(Path("t.zip").read_bytes())
    content[content.rindex(b"PK\1\2") + place] = value
    Path("t.zip").write_bytes(content)
    with pytest.raises(cx.InputError, match=message):
        cx.read_expression("t.zip")


def test_an_empty_zip_is_refused():
    zipfile.ZipFile("t.zip", "w").close()
    with pytest.raises(cx.InputError, match="holds no file"):
        cx.read_expression("t.zip")


def test_edges_never_replace_an_input_or_write_half_their_files(cli):
    network = cx.calculate_similarity(cx.simulate_modules(60, 20)[0], store="a.zarr")
    Path("genes.tsv").write_text("\n".join(network.genes[:9]))
    Path("nodes.tsv").write_text("mine")
    Path("run").mkdir()
    pd.Series(1, network.genes, name="module").to_csv("run/modules.tsv", sep="\t")
    before = snapshot(".")
    for options, message in (
        (["--modules", "run", "--out", "new.tsv", "--nodes", "run/modules.tsv", "--overwrite"], "is an input"),
        (["--out", "genes.tsv", "--overwrite"], "is an input"),
        (["--out", "new.tsv", "--nodes", "nodes.tsv"], "--overwrite"),
    ):
        assert message in cli("edges", "a.zarr", "--genes", "genes.tsv", *options, status=2).stderr
        assert snapshot(".") == before
