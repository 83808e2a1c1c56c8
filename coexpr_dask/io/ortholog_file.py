"""Layouts of ortholog tables. Every one reduces to groups whose members are orthologs across species."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from coexpr_dask.errors import InputError
from coexpr_dask.io.table import Row, Table
from coexpr_dask.io.text import simplify, trim

_NO_GENE = ("", "NULL", "N/A", "#N/A", "-", "*", "NA", "NaN")
_PLAIN = re.compile(r"genesp(\d+)")
_MART_GENE = re.compile(r"(.*?)(?:genestableid|ensemblgeneid|homologensemblgene)")
_GROUP_COLUMNS = ("hog", "orthogroup", "gfid", "og", "group", "family", "genefamily")
_ORTHOFINDER_NOTES = ("genetreeparentclade", "total", "")
_KEY_COLUMNS = {*_GROUP_COLUMNS, "genesp1", "genestableid", "ensemblgeneid"}


@dataclass
class Groups:
    name: str
    members: dict[str, pd.Series]  # species -> gene ids, indexed by the group that each is in
    about: pd.DataFrame  # by group: columns to carry through to each of its pairs
    in_order: bool = False  # whether species are told by position rather than by name or by their genes
    headerless: bool = False  # whether the first row was taken as data though it may be a header


def read_groups(table: Table) -> Groups:
    header = table.header(_KEY_COLUMNS)
    names = [simplify(cell) for cell in header.cells]
    layouts: Sequence[tuple[bool, Callable[[Table, Row, list[str]], Groups]]] = (
        ({"genesp1", "genesp2"} <= set(names), _plain),
        ({"genestableid", "homologygenestableid", "species", "homologyspecies"} <= set(names), _compara),
        (sum(bool(_MART_GENE.fullmatch(name)) for name in names) > 1, _biomart),
        (_group_column(names) is not None and {"species", "geneid"} <= set(names), _gene_families),
        (_group_column(names) is not None, _orthofinder),
        (header.filled > 1, _unlabelled),
    )
    for fits, read in layouts:
        if fits:
            return read(table, header, names)
    raise table.error("no ortholog table was found. Expected two columns of gene ids, gene_sp1 and gene_sp2.")


def groups_from_frame(frame: pd.DataFrame, name: str = "the ortholog table") -> Groups:
    """Take a table with columns gene_sp1, gene_sp2 and perhaps more."""
    frame = frame.reset_index(drop=True)
    species = {int(found[1]): column for column in frame if (found := _PLAIN.fullmatch(simplify(str(column))))}
    if not {1, 2} <= species.keys():
        raise InputError(f"{name} needs columns gene_sp1 and gene_sp2; it has {', '.join(map(str, frame.columns))}.")
    if frame.columns.has_duplicates:
        raise InputError(f"{name}: column {frame.columns[frame.columns.duplicated()][0]} appears twice. Rename one.")
    members = {f"sp{number}": _genes(frame[species[number]]) for number in sorted(species)}
    about = frame.drop(columns=list(species.values()))
    about.columns = pd.Index(["type" if simplify(str(column)) == "type" else column for column in about])
    return Groups(name, members, about.loc[:, ~about.columns.duplicated()], in_order=True)


def _plain(table: Table, header: Row, names: list[str]) -> Groups:
    return groups_from_frame(table.frame(header, _named_columns(header)), table.name)


def _unlabelled(table: Table, header: Row, names: list[str]) -> Groups:
    """The first two columns are the species. Whether the first row is a header is settled against the matrices."""
    frame = table.frame(header, has_header=False)
    first, second = _named_columns(header)[:2]
    members = {"sp1": _genes(frame.iloc[:, first]), "sp2": _genes(frame.iloc[:, second])}
    return Groups(table.name, members, frame.iloc[:, :0], in_order=True, headerless=True)


def _orthofinder(table: Table, header: Row, names: list[str]) -> Groups:
    """Orthogroups.tsv, N0.tsv and the pairwise files: a row is a group, and a species has a column of lists."""
    frame = table.frame(header)
    columns = [place for place in range(len(names)) if names[place] not in (*_GROUP_COLUMNS, *_ORTHOFINDER_NOTES)]
    if "total" in names and frame.iloc[:, columns].map(str.isdecimal).all(axis=None):
        raise table.error("this table holds gene counts, not gene ids. Use Orthogroups.tsv, which lies beside it.")
    if "species" in names:
        raise table.error("this file mixes species in one column. Use Orthogroups.tsv or a pairwise __v__ file.")
    members = {header.cells[place]: _genes(frame.iloc[:, place]) for place in columns}
    return Groups(table.name, members, pd.DataFrame({"orthogroup": frame.iloc[:, _group_column(names)]}))


def _gene_families(table: Table, header: Row, names: list[str]) -> Groups:
    """PLAZA: a row for each gene, with its family and species."""
    frame = table.frame(header, [_group_column(names) or 0, names.index("species"), names.index("geneid")])
    frame = frame.set_axis(["orthogroup", "species", "gene"], axis=1)
    frame = frame[frame["orthogroup"] != ""]
    codes, families = pd.factorize(frame["orthogroup"])
    members = _by_species(frame["gene"].set_axis(codes), frame["species"])
    return Groups(table.name, members, pd.DataFrame({"orthogroup": families}))


def _biomart(table: Table, header: Row, names: list[str]) -> Groups:
    """A row is a pair. The query species' column does not name it."""
    frame = table.frame(header)
    members = {}
    for place, name in enumerate(names):
        if found := _MART_GENE.fullmatch(name):
            species = re.sub(r"(?i)[ _.](gene[ _.]stable[ _.]id|homolog.*)$", "", header.cells[place])
            members[species if found[1] else "query"] = _genes(frame.iloc[:, place])
    types = [place for place, name in enumerate(names) if name.endswith(("homologytype", "orthologytype"))]
    about = pd.DataFrame({"type": frame.iloc[:, types[0]]} if len(types) == 1 == len(members) - 1 else {}, frame.index)
    return Groups(table.name, members, about)


def _compara(table: Table, header: Row, names: list[str]) -> Groups:
    """Ensembl's homology dump: a row is a pair, either way round, and paralogs are mixed in."""
    wanted = ["genestableid", "species", "homologygenestableid", "homologyspecies", "homologytype"]
    if "homologytype" not in names:
        raise table.error("the homology_type column is needed to tell orthologs from paralogs.")
    frame = table.frame(header, [names.index(name) for name in wanted]).set_axis(wanted, axis=1)
    frame = frame[frame["homologytype"].str.lower().str.startswith("ortholog")]
    genes = pd.concat([frame["genestableid"], frame["homologygenestableid"]])
    members = _by_species(genes, pd.concat([frame["species"], frame["homologyspecies"]]))
    return Groups(table.name, members, pd.DataFrame({"type": frame["homologytype"]}))


def _group_column(names: list[str]) -> int | None:
    return next((names.index(name) for name in _GROUP_COLUMNS if name in names), None)


def _named_columns(header: Row) -> list[int]:
    return [place for place, cell in enumerate(header.cells) if cell]


def _by_species(genes: pd.Series, species: pd.Series) -> dict[str, pd.Series]:
    return {str(name): _genes(part) for name, part in genes.groupby(species.to_numpy(), sort=False)}


def _genes(cells: pd.Series) -> pd.Series:
    """Split lists of genes, keeping each gene's group as its index."""
    cells = cells.dropna()
    if pd.api.types.is_float_dtype(cells) and (cells % 1 == 0).all():  # numeric ids in a column that had blanks
        cells = cells.astype("int64")
    lists = [str(cell).split(",") for cell in cells.tolist()]
    groups = np.repeat(cells.index.to_numpy(), [len(genes) for genes in lists])
    genes = pd.Series(trim(gene for genes in lists for gene in genes), groups, dtype=object)
    return genes[~genes.isin(_NO_GENE)]
