"""The settings that analyses share: how expression is read, what a run may use, and where its results go."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from coexpr_dask.errors import InputError
from coexpr_dask.settings.fields import PathLike, Settings, data, resource, setting

DECIMAL_MARKS = {"point": ".", "comma": ","}


@dataclass(frozen=True, kw_only=True)
class ResourceSettings(Settings):
    """What a run may use. None of it changes a result."""

    n_cores: int | None = resource(None, "Threads; by default all that the job may use.", least=1, flag="--threads")
    memory: int | str | None = resource(
        None, "The peak of the whole process; by default 1GB, 250MB a thread, and the tables.", metavar="2GB"
    )
    scratch_dir: PathLike | None = resource(None, "For working files; by default beside the output.", metavar="DIR")
    block_size: int | None = resource(None, "Genes along a block's side; by default what fits.", least=1)
    worker_timeout: float = resource(600.0, "Seconds that a cluster may be without workers.", least=0)
    progress: bool | None = resource(None, "Show progress bars; by default in a terminal or notebook.", flag=None)


@dataclass(frozen=True, kw_only=True)
class Replacing(ResourceSettings):
    overwrite: bool = resource(False, "Replace this program's results from other inputs or settings.")


@dataclass(frozen=True)
class Output(Replacing):
    """For an analysis that can write a folder of results."""

    out: PathLike | None = resource(
        None,
        "A new or empty folder for the results. The same call again reuses or resumes what is there.",
        metavar="DIR",
        required=True,
    )
    _: KW_ONLY
    report: bool = resource(True, "Write report.html.")


@dataclass(frozen=True, kw_only=True)
class Caching(Settings):
    cache_dir: PathLike | None = resource(None, "Keep networks here, to share them between runs.", metavar="DIR")


@dataclass(frozen=True, kw_only=True)
class NamedStore(Caching, Replacing):
    """For a function that builds one network."""

    store: PathLike | None = resource(
        None, "The store to write. With neither this nor a cache, it lasts as long as its handle.", flag="--out"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.store is not None and self.cache_dir is not None:
            raise InputError("Give store or cache_dir, not both.")


@dataclass(frozen=True, kw_only=True)
class Seeded(Settings):
    seed: int = setting(0, "For random draws.", least=0)


@dataclass(frozen=True, kw_only=True)
class Calibrated(Seeded):
    original: bool = setting(False, "Give the published method alone, without the check against chance.")


@dataclass(frozen=True, kw_only=True)
class MatrixSettings(Settings):
    """How a table of expression is read."""

    transform: str | Sequence[str] = setting(
        "auto", "How to scale the values.", choices=("auto", "none", "log2", "log2cpm", "log2norm"), per_input=True
    )
    zero_is_missing: bool = setting(False, "Read 0 as not measured, as in proteomics.")
    transpose: bool = setting(False, "The table has samples in rows.")
    decimal: str | None = setting(None, "The decimal mark, where the numbers leave it open.", choices=DECIMAL_MARKS)
    sheet: str | None = setting(None, "The sheet of a workbook that has several.", metavar="NAME")
    layer: str | None = setting(None, "The layer of an .h5ad file; by default X.", metavar="NAME")
    strip_suffix: bool = setting(False, "Remove the version or isoform suffix that keeps gene ids from matching.")
    strip_prefix: bool = setting(False, "Remove the prefix that keeps gene ids from matching, such as gene:.")
    id_map: Any = data("Two columns: old gene id, new gene id.", per_input=True)
    gene_names: Any = data("Gene ids and their symbols; by default from the matrix's own column.", per_input=True)
    merge_duplicates: bool = setting(False, "Combine rows that repeat a gene id.")
    sample_sheet: Any = data("A table of samples; only those are used.", per_input=True)
    samples: Sequence[str] | None = setting(
        None, "Use only the samples that match, such as '*_count', and take them all as samples.", metavar="PATTERN"
    )
    drop_samples: Sequence[str] | None = setting(None, "Leave out the columns that match.", metavar="PATTERN")
    case_sensitive: bool = setting(False, "Labels of a sheet that differ only in case are different.")

    def __post_init__(self) -> None:
        for name in ("samples", "drop_samples"):
            if isinstance(patterns := getattr(self, name), str):  # as a message suggests them
                vars(self)[name] = patterns.split(",")
        super().__post_init__()


@dataclass(frozen=True, kw_only=True)
class ExpressionSettings(MatrixSettings):
    """How a table of expression is read, and which of its samples and genes are kept."""

    select: Mapping[str, Sequence[str]] | None = setting(
        None, "Keep the samples with these values in the sample sheet.", metavar="COLUMN=A,B"
    )
    center_by: str | None = setting(None, "Centre each gene within each study of this column.", metavar="COLUMN")
    average_by: str | None = setting(None, "Join the technical replicates that this column names.", metavar="COLUMN")
    independent_samples: bool = setting(False, "Samples that look like technical replicates are not.")
    min_expression: float | None = setting(None, "Leave out genes that stay below this (CPM for counts).")
    min_share: float = setting(0.5, "The share of samples that must reach it.", above=0, most=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.sample_sheet is None and (self.select or self.center_by or self.average_by):
            raise InputError("--select, --center-by and --average-by name columns of a sheet. Give --sample-sheet.")


@dataclass(frozen=True, kw_only=True)
class Aggregation(Settings):
    aggregate_by: str | None = setting(
        None,
        "Average the ranked networks of this column's studies; by default Spearman's, with method pcc.",
        metavar="COLUMN",
    )
    min_study_samples: int = setting(10, "Smaller studies are left out of that.", least=4)


# Positional fields come in the reverse order of the bases, so a class that holds the inputs is listed last.
@dataclass(frozen=True)
class OneMatrix(Settings):
    expression: Any
