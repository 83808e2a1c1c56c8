"""Species are found in an ortholog table by their genes, and ids that do not match get their remedy."""

import random
import string
from pathlib import Path

import pandas as pd
import pytest
from support import GENES, INPUTS, pair_set, read_tsv

import coexpr_dask as cx
from coexpr_dask.io.gene_lists import read_gene_list
from coexpr_dask.io.ids import Renaming, read_id_map

FIELD = INPUTS / "field"
CLEAN = read_tsv(INPUTS / "orthologs.tsv")
SPECIES = INPUTS / "sp1.tsv", INPUTS / "sp2.tsv"
IDS = [read_tsv(path, index_col=0).index for path in SPECIES]
LONG = read_tsv(FIELD / "ortholog_formats/mgi_homology.rpt").iloc[:, [0, 1, 3]]


def counts(*arguments, **options):
    table = cx.compare(*arguments, genome_background=False, method="pcc", **options).conservation
    return len(table), table["n_ref"].iloc[0]


@pytest.mark.parametrize("path", sorted(FIELD.glob("ortholog_*/*")), ids=lambda path: path.name)
def test_any_layout_gives_the_clean_pairs(path):
    pairs = cx.read_orthologs(path, genes=IDS, strip_prefix="eggnog" in path.name)
    assert pair_set(pairs) == pair_set(CLEAN)


@pytest.mark.parametrize("name", ["trinity.tsv", "maker_m.tsv", "mrna.tsv"])
def test_a_suffix_is_worked_out(name):
    path = FIELD / "isoform_suffixes" / name
    assert pair_set(cx.read_orthologs(path, genes=IDS, strip_suffix=True)) == pair_set(CLEAN)
    with pytest.raises(cx.InputError, match="--strip-suffix"):
        counts(*SPECIES, path)


@pytest.mark.parametrize("name", ["counts.tsv", "ncbi.tsv"])
def test_a_prefix_is_worked_out(name):
    inputs = FIELD / "id_prefixes" / name, SPECIES[1], INPUTS / "orthologs/N0.tsv"
    assert counts(*inputs, strip_prefix=True) == (67, 36)
    with pytest.raises(cx.InputError, match=r"AVP1G00010\): use --strip-prefix\."):
        counts(*inputs)


def test_case_and_map_direction_are_named():
    with pytest.raises(cx.InputError, match="upper and lower case"):
        counts(FIELD / "id_prefixes/sp1.tsv", SPECIES[1], CLEAN)
    with pytest.raises(cx.InputError, match="Exchange the columns"):
        read_id_map(FIELD / "id_map_gene_first/gene_protein.tsv")


@pytest.mark.parametrize("isoform", ["", ".1", "a", "b.2"])
def test_stripping_merges_no_genes(isoform):
    worm = {gene: f"F{n // 6}H3.{n % 6 + 1}" for n, gene in enumerate(sorted({*IDS[1], *CLEAN["gene_sp2"]}))}
    table = CLEAN.replace(worm)
    given = table.assign(gene_sp2=table["gene_sp2"] + isoform)
    pairs = cx.read_orthologs(given, genes=[IDS[0], IDS[1].map(worm)], strip_suffix=True)
    assert pair_set(pairs) == pair_set(table)


@pytest.mark.parametrize(
    ("name", "species", "first"),
    [
        ("plaza_integrative.tsv", None, ["AT1G00000", "Os01g0000000"]),
        ("mart_names.txt", None, ["ENSG00000000000", "Sym0"]),
        ("mart_versions.txt", None, ["ENSG00000000000.2", "ENSMUSG00000000000"]),
        ("orthofinder_old.csv", ["A", "C"], ["a0", "c0"]),
    ],
)
def test_without_matrices_a_gene_is_not_paired_with_its_own_names(name, species, first):
    pairs = cx.read_orthologs(FIELD / "formats" / name, species=species)
    assert (len(pairs), pairs[GENES].iloc[0].tolist()) == (30, first)


def test_paralogs_and_own_symbols_are_refused():
    with pytest.raises(cx.InputError, match="lists paralogs"):
        cx.read_orthologs(FIELD / "formats/mart_paralogues.txt")
    table = read_tsv(FIELD / "formats/mart_names.txt")
    with pytest.raises(cx.InputError, match="names of the same gene"):
        cx.read_orthologs(table, genes=[table["Gene stable ID"], table["Gene name"]])


def test_partners_from_a_third_species_are_no_copies():
    others = CLEAN.assign(gene_sp2=[f"CTE{number}" for number in range(70)], of="cirra")
    table = pd.concat([CLEAN.assign(of="bruma"), others]).set_axis(["query", "hit", "of"], axis=1)
    assert pair_set(cx.read_orthologs(table, genes=IDS)) == pair_set(CLEAN)
    with pytest.raises(cx.InputError, match="hit seems to mix species"):
        cx.read_orthologs(table[["query", "hit"]], genes=IDS)


def test_chromosomes_are_not_groups():
    table = LONG.iloc[:, 1:].assign(place=LONG.index % 3)
    with pytest.raises(cx.InputError, match="no one column joins them"):
        cx.read_orthologs(table, genes=IDS)


def test_half_a_compara_dump_says_so(caplog):
    read_tsv(INPUTS / "orthologs/Compara.protein_default.homologies.tsv")[:60].to_csv("part.tsv", sep="\t", index=False)
    cx.read_orthologs("part.tsv", genes=IDS)
    assert "holds only some of its orthologies" in caplog.text


@pytest.mark.parametrize(
    ("inside", "between"), [("|", ";"), (";", ","), ("|", " "), ("", "|"), ("", " /// "), ("", "\xa0")]
)
def test_lists_are_split_and_ids_stay_whole(inside, between):
    def renamed(gene):
        return gene + inside + gene[-4:]

    pairs = CLEAN.map(renamed)
    table = pairs.groupby("gene_sp1")["gene_sp2"].agg(between.join).rename_axis("a")
    table.rename("b").to_csv("lists.tsv", sep="\t")
    assert pair_set(cx.read_orthologs("lists.tsv", genes=[ids.map(renamed) for ids in IDS])) == pair_set(pairs)


def test_a_gene_list_keeps_bars_and_meets_the_matrix():
    known = [f"G{n}|{7000 + n}" for n in range(20)]
    Path("list.txt").write_text("\n".join(known[:5]))
    assert read_gene_list("list.txt", "", known, Renaming()) == known[:5]
    with pytest.raises(cx.InputError, match="--strip-suffix"):
        read_gene_list(["G1", "G2"], "the list", known, Renaming())
    assert read_gene_list(["G1", "G2"], "the list", known, Renaming(True)) == known[1:3]


@pytest.mark.parametrize("gap", ["NA", "-", "---", "1-Mar", "44621", "2.31E+13", "nan", "#N/A", "0"])
def test_an_id_map_joins_no_genes_under_a_gap(gap):
    assert read_id_map({"a": gap, "b": gap, "c": "C", "d": "D"}) == {"c": "C", "d": "D"}


@pytest.mark.slow
def test_extra_columns_give_the_clean_pairs_or_a_refusal():
    read = 0
    for seed in range(120):
        draw = random.Random(seed)
        table = (LONG if seed % 3 == 0 else CLEAN).copy()
        genes = table.iloc[:, draw.choice([-1, -1 if seed % 3 == 0 else 0])]
        extras = [
            [round(draw.random() * 100, 2) for _ in genes],
            [draw.randrange(60) for _ in genes],
            range(1, len(genes) + 1),
            draw.randrange(1000, 99999),
            [f"SYM{code}" for code in pd.factorize(genes)[0]],
            genes + draw.choice([".1", "_T001", "-RA"]),
            genes.str.replace("G", "T"),
        ]
        for number, extra in enumerate(draw.sample(extras, draw.randint(1, 5))):
            table.insert(draw.randint(0, table.shape[1]), str(number), extra)
        table.columns = ["".join(draw.choices(string.ascii_letters, k=draw.randint(3, 9))) for _ in table]
        table.to_csv("table.tsv", sep="\t", index=False, header=draw.random() < 0.7)
        try:
            pairs = cx.read_orthologs(draw.choice(["table.tsv", table]), genes=IDS, strip_suffix=draw.random() < 0.3)
        except cx.InputError:
            continue
        assert pair_set(pairs) == pair_set(CLEAN), seed
        read += 1
    assert read > 100


@pytest.mark.parametrize("exchanged", [False, True])
def test_the_symbols_that_two_species_do_not_share_tell_their_columns_apart(exchanged):
    human = [f"ABC{number}" for number in range(100)]
    pig = human[:85] + [f"LOC{number}" for number in range(15)]
    table = pd.DataFrame({"human": human, "pig": pig})
    pairs = cx.read_orthologs(table.iloc[:, ::-1] if exchanged else table, genes=[human, pig])
    assert pair_set(pairs) == set(zip(human, pig, strict=True))


@pytest.mark.parametrize("form", ["['{}']", 'c("{}")'])
def test_lists_as_python_and_r_print_them(form):
    lists = CLEAN.groupby("gene_sp1")["gene_sp2"].agg(lambda genes: form.format(f"{form[-2]}, {form[-2]}".join(genes)))
    lists.to_csv("lists.csv")
    assert pair_set(cx.read_orthologs("lists.csv", genes=IDS)) == pair_set(CLEAN)
