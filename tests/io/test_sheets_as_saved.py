"""Sample sheets, traits and gene sets as R, pipelines and people write them."""

import gzip
from pathlib import Path

import pandas as pd
import pytest

import coexpr_dask as cx
from coexpr_dask.io.gene_sets import read_gene_sets
from coexpr_dask.io.ids import Renaming
from coexpr_dask.io.options import Preparation
from coexpr_dask.io.samples import choose_samples, read_sheet, sample_groups, wanted_samples
from coexpr_dask.modules.annotation import read_traits

FIELD = Path(__file__).parents[1] / "data/inputs/field"
SAMPLES = [f"{tissue}_{number}" for tissue in ("leaf", "root", "stem", "seed") for number in (1, 2, 3)]
GENES = [f"G{number}" for number in range(1, 7)]
SETS = {"GO:0000001": ["G1", "G2", "G3"], "GO:0000002": ["G3", "G4"]}
PAIRS = [(term, gene) for term, genes in SETS.items() for gene in genes]


def groups(text, samples):
    Path("sheet.csv").write_text(text.replace(" / ", "\n"))
    preparation = Preparation(sample_sheet="sheet.csv")
    kept = wanted_samples("m", samples.split(), preparation)
    return "".join(sample_groups(choose_samples("m", kept, preparation), "g"))


@pytest.mark.parametrize(
    ("text", "samples", "expected"),
    [
        ("id,g / a-1,x / 7b,y / if,z", "X7b a.1 if. other", "yxz"),
        ("id,g / a.1,x / X7b,y", "7b a-1", "yx"),
        ("id,g / a,x / a,x / b,y", "a a.1 b", "xxy"),
        ("id,g / T+,x / T-,y", "T- T+", "yx"),
        ("id,g / a_1,x / a_11,y", "a_1 a_10", "x"),
        ("id,lane,g / a,1,x / a,2, / b,1,y", "b a", "yx"),
        (",mouse,g / 1,3,x / 2,1,y / 3,2,z", "1 2 3", "yzx"),
        ("rank,sample_id,g / 1,3,x / 2,1,y / 3,9,z", "1 2 3", "yx"),
        (",g / 102,x / 101,y", "101 102", "yx"),
    ],
)
def test_rows_find_their_samples(text, samples, expected, caplog):
    assert groups(text, samples) == expected
    assert len(set(caplog.messages)) == len(caplog.messages)


@pytest.mark.parametrize(
    ("text", "samples", "message"),
    [
        ("id,g / T+,x / T-,y", "T. T..1", "R's renaming"),
        ("id,g / T.,x / b,y", "T+ T- b", "R's renaming"),
        ("id,g / a,x / a,y / b,y", "a b", "differs between the rows of one sample: a has x, y"),
        (",g / 2,x / 1,y", "X1 X2", "Row numbers"),
        ("rank,mouse,g / 1,2,x / 2,1,y", "1 2", "disagree"),
        ("id,g / a_1,x / A-02,y", "a_1 a_2", r"a_2 \(the sheet has A-02"),
        ("id,g / a_1,x / a_2,y", "a_1 a_2_S7", "another way"),
        ("id,g / a,wild type / b,Wildtype", "a b", "--case-sensitive"),
        ("id,g", "a b", "names no sample"),
    ],
)
def test_unclear_sheets_are_refused(text, samples, message):
    with pytest.raises(cx.InputError, match=message):
        groups(text, samples)


def test_a_dataframe_of_row_numbers_is_read_by_its_ids():
    frame = pd.DataFrame({"Unnamed: 0": [1, 2, 3], "mouse": [3, 1, 2], "g": list("xyz")})
    assert read_sheet(frame, "m", list("123"))["g"].tolist() == list("yzx")


def test_a_sheet_of_row_ids_suggests_transposing():
    with pytest.raises(cx.InputError, match="samples are in rows: use --transpose"):
        wanted_samples("m", GENES, Preparation(sample_sheet=pd.DataFrame({"id": SAMPLES})), SAMPLES)


def test_words_for_gaps_are_gaps_and_are_announced_once(caplog):
    traits = read_traits(FIELD / "traits_text_gaps/traits.tsv", [*SAMPLES, "extra"])
    assert traits.equals(read_traits(traits, [*SAMPLES, "extra"]))
    assert len(caplog.messages) == 3
    assert traits[:-1].equals(read_traits(FIELD / "traits_text_gaps/traits_na.tsv", SAMPLES))


def test_labels_that_look_like_gaps_can_be_groups():
    columns = {"er": ["+", "-"] * 6, "diet": ["ND", "HFD"] * 6, "sex": ["F", "M", "k.A."] * 4, "gt": ["Aa", "aa"] * 6}
    traits = read_traits(pd.DataFrame(columns, SAMPLES), SAMPLES, case_sensitive=True)
    assert read_traits(traits, SAMPLES).count().tolist() == [12, 12, 8, 12]


@pytest.mark.parametrize(
    ("cells", "message"),
    [(["1", "2", "lost"], "numeric but for lost"), (list("FfM"), "case"), (["20", "70", "-999"], "but for -999")],
)
def test_unclear_traits_are_refused(cells, message):
    with pytest.raises(cx.InputError, match=message):
        read_traits(pd.DataFrame({"t": cells * 4}, SAMPLES), SAMPLES)


def members(sets):
    return {name: sets.genes[row].tolist() for name, row in zip(sets.names, sets.members.toarray(), strict=True)}


def lines(pattern, head=""):
    return head + "".join(pattern.format(t=term, g=gene, n=n) + "\n" for n, (term, gene) in enumerate(PAIRS, 1))


GAF = "DB\tP{n}\t{g}\tenables\t{t}\tPMID:1\tIDA\t\tF\ta name\tG6|old\tprotein\ttaxon:1\t20200101\tDB\t\t"
LAYOUTS = {
    "GO:0000001\tG1\tG2\tG3\nGO:0000002\tG3\tG4\n": "",
    "GO:0000001\ttargets of G5\tG1\tG2\tG3\nGO:0000002\tG3\tG4\n": "targets of G5",
    "GO:0000001\tG1, G2, G3, G9\nGO:0000002\tG3 G4\n": "",
    "G1\tGO:0000001\nG2\tGO:0000001\nG3\tGO:0000001,GO:0000002\nG4\tGO:0000002\nG5\t-\n": "",
    "G1\tGO:0000001\nG2\tGO:0000001\nG3\tGO:0000001\tGO:0000002\nG4\tGO:0000002\nG5\n": "",
    lines("{t}\t{g}"): "",
    lines("{g},{t}", "gene,term\n"): "",
    lines('{n},{g},sym{g},{t},"on {t}, too",BP', ",id,symbol,go,name,domain\n"): "on GO:0000001, too",
    lines(GAF, "!gaf-version: 2.2\n") + GAF.replace("enables", "NOT|enables").format(t="GO:0000001", g="G5", n=9): "",
}


@pytest.mark.parametrize("name", ["sets.txt", "sets.tsv.gz"])
@pytest.mark.parametrize("text", LAYOUTS, ids=range(len(LAYOUTS)))
def test_every_layout_gives_the_same_sets(text, name):
    Path(name).write_bytes(gzip.compress(text.encode()) if name.endswith("gz") else text.encode())
    sets = read_gene_sets(name, GENES, Renaming())
    assert members(sets) == SETS
    table = cx.module_enrichment(pd.Series([1, 1, 1, 0, 0, 0], GENES), sets)
    assert table["description"][0] == LAYOUTS[text]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("G1\tcell wall\nG2\tcell wall, stress\nG3\tstress\n", {"cell wall": ["G1", "G2"], "stress": ["G2", "G3"]}),
        ("G1\ttranscription, DNA-templated\n", {"transcription, DNA-templated": ["G1"]}),
        ("tf\ttarget\nG1\tG2\nG3\tG4\n", {"G1": ["G2"], "G3": ["G4"]}),
    ],
)
def test_the_other_rows_say_what_a_term_is(text, expected):
    Path("sets.tsv").write_text(text)
    assert members(read_gene_sets("sets.tsv", GENES, Renaming())) == expected


def test_gene_sets_may_be_dataframes():
    for frame in (pd.DataFrame(PAIRS), pd.DataFrame(PAIRS).set_index(1), pd.Series(SETS).to_frame("genes")):
        assert members(read_gene_sets(frame, GENES, Renaming())) == SETS


@pytest.mark.parametrize(
    "text", ["one\ttwo\tthree\nG1\tG2\tG3\nG4\tG5\tG6\n", "G1\tG2\nG3\tG4\n", "G1\nG2\n", "id,a,b\nG1,1,0\nG2,0,1\n"]
)
def test_tables_that_name_no_sets_are_refused(text):
    Path("sets.tsv").write_text(text)
    with pytest.raises(cx.InputError, match="term and gene"):
        read_gene_sets("sets.tsv", GENES, Renaming())
