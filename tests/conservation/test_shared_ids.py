"""Ids that two species share, or that hold a separator, never mix up genes."""

import numpy as np
import pandas as pd
import pytest

import coexpr_dask as cx


@pytest.fixture(scope="module")
def tables():
    """Three species of 300 genes with one pattern of co-expression."""
    rng = np.random.default_rng(1)
    loadings = rng.normal(size=(300, 8)) * (rng.random((300, 8)) < 0.3) + 0.1
    values = (8 + loadings @ rng.normal(size=(8, 80)) + rng.normal(0, 0.5, (300, 80)) for _ in range(3))
    return [pd.DataFrame(one).rename(index="g{}".format, columns="s{}".format) for one in values]


def test_groups_stay_apart_where_species_use_one_id_for_different_genes(tables):
    rng, names = np.random.default_rng(0), ["human", "mouse", "rat"]
    renamed = [one.set_axis(rng.permutation(one.index)) for one in tables]
    orthologs = pd.DataFrame({name: one.index for name, one in zip(names, renamed, strict=True)})
    orthologs.loc[200:, "human"] = ""
    result = cx.compare(*renamed, orthologs=orthologs, species_names=names, genome_background=False)
    assert result.conservation["orthogroup"].value_counts().value_counts().to_dict() == {3: 200, 1: 100}


def test_ids_with_a_semicolon_are_single_genes(tables):
    joined = [one.rename(index=lambda gene: f"{gene};b" if int(gene[1:]) % 4 == 0 else gene) for one in tables]
    sets = {"last": joined[0].index[-15:].tolist(), "first": joined[0].index[:40].tolist()}
    result = cx.compare(*joined, orthologs=None, species_names=list("ABC"), gene_sets=sets, tree="((A,B),C);")
    assert result.enrichment.set_index("term")["n_genes"].to_dict() == {"last": 15, "first": 40}
    assert len(result.branches) == 300


def test_a_gene_has_the_symbol_of_its_own_species(tables):
    first, second = tables[0].copy(), tables[1].copy()
    second.iloc[:40] = second.iloc[:40].to_numpy()[::-1]
    second.iloc[-1] = 0
    named = (one.assign(symbol=name + one.index) for name, one in (("sp1", first), ("sp2", second)))
    result = cx.compare(*named)
    roles = result.role_changes
    assert set(roles["changed_in"]) == {"sp1", "sp2"}
    assert roles["successor_symbol"].equals(roles["changed_in"] + roles["successor"])
    assert result.skipped.query("what == 'gene'")["symbol"].tolist() == ["sp2g299"]


def test_a_run_on_networks_is_not_reused_for_their_expression(tables):
    networks = [cx.calculate_similarity(one, store=f"{n}.zarr") for n, one in enumerate(tables[:2])]
    settings = {"species_names": ["A", "B"], "out": "out", "report": False}
    assert cx.compare(*networks, **settings).role_changes is None
    with pytest.raises(cx.StoreError, match="other inputs"):
        cx.compare(*tables[:2], **settings)
