"""The manual's examples run as they stand."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from support import slow_but

import coexpr_dask as cx

ROOT = Path(__file__).resolve().parent.parent


PAGES = [
    "conservation",
    "species",
    "neighborhoods",
    "preservation",
    "stores",
    "python",
    "modules",
    "differential",
    "signatures",
    "cells",
]


def write_signature_and_cell_files():
    *lists, table = cx.simulate_signatures(25, 20)
    table.to_csv("linear.tsv", sep="\t")
    cells = cx.simulate_cells(1000, 700)
    data = cells.to_anndata()
    data.obs["donor"] = [f"donor{number % 6}" for number in range(len(data))]
    data.write_h5ad("cells.h5ad")
    cells.rankings.to_feather("rankings.feather")
    cells.annotations.to_csv("motifs.tbl", sep="\t", index=False)
    cells.drugs.to_csv("drugs.tsv", sep="\t", index=False)
    for name, genes in zip(("targets", "related", "tfs"), [*lists, cells.regulators], strict=True):
        Path(f"{name}.txt").write_text("\n".join(genes))


def write_module_files(small):
    values = cx.simulate_modules(300, 60, n_modules=3)[0].to_numpy()
    for number, (table, half) in enumerate(zip(small.expression, np.hsplit(values, 2), strict=True), 1):
        (table * 0 + half).to_csv(f"sp{number}.tsv", sep="\t")


def write_clade_files():
    clade = cx.simulate_clade(250, 20)
    clade.expression.to_csv("expression.tsv", sep="\t")
    clade.sample_sheet.query("species in ['A', 'B', 'F']").to_csv("samples.tsv", sep="\t", index=False)
    Path("tree.nwk").write_text(clade.tree)
    Path("sets.gmt").write_text(
        "".join("\t".join([name, "", *genes]) + "\n" for name, genes in clade.gene_sets.items())
    )


@pytest.mark.parametrize(
    "page", slow_but(["README.md", *(f"docs/{name}.md" for name in PAGES)], "README.md", "docs/python.md")
)
def test_the_examples_run(page, small, small_files, cli):
    small.sample_sheets[0].to_csv("samples1.tsv", sep="\t", index=False)
    for name, table in zip(("normal", "tumour"), cx.simulate_conditions(), strict=False):
        table.to_csv(f"{name}.tsv", sep="\t")
    if page.endswith(("signatures.md", "cells.md")):
        write_signature_and_cell_files()
    if page.endswith(("modules.md", "preservation.md")):
        write_module_files(small)
    if page.endswith("species.md"):
        write_clade_files()
    names, examples = {}, 0
    for language, code in re.findall(r"```(sh|python)\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL):
        if language == "python":
            exec(code, names)
            examples += 1
        for line in re.findall(r"^coexpr-dask (.*)", code.replace("\\\n", ""), re.MULTILINE):
            cli(*shlex.split(line, comments=True))
            examples += 1
    assert examples >= 2
