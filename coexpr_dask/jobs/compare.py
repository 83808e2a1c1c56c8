"""The main job: expression and orthologs in, conservation scores out."""

import dataclasses
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, cast

import pandas as pd
import xxhash

from coexpr_dask.blocks.engine import Engine
from coexpr_dask.blocks.files import remove_folder
from coexpr_dask.blocks.locations import PathLike, locate, paths_among, working_place
from coexpr_dask.blocks.plan import PROCESS_BYTES, require_disk
from coexpr_dask.blocks.scratch import Scratch
from coexpr_dask.blocks.store import content_key
from coexpr_dask.conservation.background import background_task_bytes
from coexpr_dask.conservation.comparison import Comparison, Scoring, compare_pair
from coexpr_dask.conservation.estimate import background_seconds, build_seconds
from coexpr_dask.conservation.matching import match
from coexpr_dask.conservation.species import Species, load_species
from coexpr_dask.errors import InputError
from coexpr_dask.io.options import Options, options_by_input, take_fields
from coexpr_dask.io.orthologs import GENES
from coexpr_dask.io.results import OutputFolder
from coexpr_dask.jobs.record import Record
from coexpr_dask.similarity.build import Build, similarity_key
from coexpr_dask.similarity.cache import cache_path
from coexpr_dask.similarity.method import Method
from coexpr_dask.similarity.network import Similarity

_TABLES = ("conservation", "skipped", "summary")
_METHOD_KEYWORDS = ("method", "cor_method", "n_bins", "dtype")
_JOURNALS = ".background"  # finished tiles of the genome pass, so that a rerun skips them


def compare(*species: Any, orthologs: Any = None, out: PathLike | None = None, **settings: Any) -> Comparison:
    """Score how well each ortholog's co-expression is conserved between every two of the species.

    Parameters
    ----------
    *species
        Two or more: expression as `calculate_similarity` takes it, or finished similarities. If ``orthologs`` is not
        given by name, it is the last of these.
    orthologs
        A file or DataFrame, as `read_orthologs` takes it.
    out
        A new or empty folder for the tables, the report and the stores. The same call again reuses or resumes what
        is there. Without it the results are only returned.
    **settings
        ``method``, ``cor_method``, ``n_bins``, ``dtype``, ``cache_dir`` and ``overwrite`` as for
        `calculate_similarity`; the fields of `Scoring`; ``species_names``, to choose among the table's species;
        ``report=False``; and the options for preparing expression and for resources.
    """
    with open_job(species, orthologs, out, **settings) as job:
        return job.run()


def plan_comparison(
    *species: Any, orthologs: Any = None, out: PathLike | None = None, **settings: Any
) -> dict[str, Any]:
    """Check the inputs as `compare` would, and return what they hold and what the run is expected to take."""
    with open_job(species, orthologs, out, **settings) as job:
        return job.describe()


@contextmanager
def open_job(
    sources: Sequence[Any],
    orthologs: Any,
    out: PathLike | None,
    *,
    species_names: Sequence[str] | None = None,
    cache_dir: PathLike | None = None,
    report: bool = True,
    overwrite: bool = False,
    extra_tables: Mapping[str, pd.DataFrame] = {},
    **settings: Any,
) -> Iterator["Job"]:
    """Read and check everything. Nothing lasting is written until the job is run."""
    record = Record("compare")
    if orthologs is None and len(sources) > 2:
        *sources, orthologs = sources
    if len(sources) < 2 or orthologs is None:
        raise InputError("A comparison needs two or more species and an ortholog table.")
    scoring = take_fields(settings, Scoring)
    asked = {name: value for name in _METHOD_KEYWORDS if (value := settings.pop(name, None)) is not None}
    preparations, engine = options_by_input(cast("Options", settings), len(sources))
    inputs = paths_among(sources, orthologs, settings.get("id_map"), settings.get("sample_sheet"))
    with ExitStack() as stack:
        folder = None if out is None else stack.enter_context(OutputFolder.open(out, inputs, overwrite=overwrite))
        cache = None if cache_dir is None else locate(cache_dir)
        beside = working_place(folder.path if folder else None, cache)
        scratch = stack.enter_context(Scratch(engine.scratch_parent(beside)))
        species, tables = load_species(sources, orthologs, species_names, preparations, engine, scratch)
        job = Job(species, tables, _choose_method(species, asked), scoring, engine, scratch, folder, record)
        job.place_stores(cache, overwrite)
        job.plan_files(report, extra_tables)
        yield job


def _choose_method(species: Sequence[Species], asked: dict[str, Any]) -> Method:
    """Networks are compared like with like: a finished one sets the method for the rest."""
    for one in species:
        if isinstance(one.data, Similarity):
            attrs = one.data.attrs
            made = {"method": attrs["method"]} | (
                {"n_bins": attrs["n_bins"]} if "n_bins" in attrs else {"cor_method": attrs["measure"]}
            )
            for name, value in made.items():
                if asked.setdefault(name, value) != value:
                    raise InputError(
                        f"{one.data.path} was built with {name} {value}, but this comparison uses {asked[name]}. "
                        "Build all networks with one method."
                    )
    return Method(asked.pop("method", "pcc_mr"), **asked)


class Job:
    def __init__(
        self,
        species: list[Species],
        tables: dict[tuple[int, int], pd.DataFrame],
        method: Method,
        scoring: Scoring,
        engine: Engine,
        scratch: Path,
        folder: OutputFolder | None,
        record: Record,
    ) -> None:
        self.species, self.method, self.scoring = species, method, scoring
        self.engine, self.scratch, self.folder, self.record = engine, scratch, folder, record
        self.matched = {
            pair: match(table, [species[place].genes for place in pair], scoring.use_only_1to1)
            for pair, table in tables.items()
        }
        self.builds: dict[int, Build] = {}
        self._home: Scratch | None = None
        self._network_keys = [
            one.data.attrs["key"] if isinstance(one.data, Similarity) else similarity_key(one.data, method)
            for one in species
        ]
        self._ortholog_digest = xxhash.xxh3_128_hexdigest(
            b"".join(pd.util.hash_pandas_object(table.astype(str)).to_numpy().tobytes() for table in tables.values())
        )
        names = [one.name for one in species]
        self._key = content_key(
            "compare", names, self._network_keys, self._ortholog_digest, dataclasses.asdict(scoring)
        )

    def place_stores(self, cache: Path | None, overwrite: bool) -> None:
        if self.folder:
            self.folder.check(self._key, [])
        elif cache is None:
            self._home = Scratch(self.engine.scratch_parent())
        for place, one in enumerate(self.species):
            if isinstance(one.data, Similarity):
                continue
            home = self.folder or self._home
            path = home.path / f"sp{place + 1}.zarr" if home and not cache else None
            path = path or cache_path(cast("Path", cache), self._network_keys[place])
            self.builds[place] = Build(one.data, self.method, path, self.engine, overwrite)

    def plan_files(self, report: bool, extra_tables: Mapping[str, pd.DataFrame]) -> None:
        self._report, self._extra_tables = report, extra_tables
        self._files = [f"{self._subfolder(pair)}{table}.tsv" for pair in self.matched for table in _TABLES]
        if len(self.matched) > 1:
            self._files += ["summary.tsv", "species.tsv", "orthogroups.tsv"]
        self._files += ["run.json", *extra_tables, *(["report.html"] if report else [])]
        if self.folder:
            self._files += [build.path.name for build in self.builds.values() if build.path.parent == self.folder.path]
            self.folder.check(self._key, self._files)

    def describe(self) -> dict[str, Any]:
        plan = self.engine.plan
        seconds = sum(map(build_seconds, self.builds.values()))
        task_bytes = [build.task_bytes for build in self.builds.values()]
        comparisons = []
        for pair, matched in self.matched.items():
            sizes = [len(self.species[place].genes.genes) for place in pair]
            if self.scoring.genome_background:
                seconds += background_seconds(matched, sizes)
                task_bytes.append(background_task_bytes(min(4096, max(sizes) // 4)))
            listed = [matched.orthologs[column].drop_duplicates() for column in GENES]
            found = [int(ids.isin(self.species[p].genes.genes).sum()) for ids, p in zip(listed, pair, strict=True)]
            comparisons.append(
                {
                    "species": [self.species[place].name for place in pair],
                    "ids_listed": [len(ids) for ids in listed],
                    "ids_found": found,
                    "pairs_listed": len(matched.orthologs),
                    "pairs_by_type": matched.pairs["type"].value_counts().sort_index().to_dict(),
                    "references": len(matched.references),
                }
            )
        return {
            "inputs": self._inputs(),
            "comparisons": comparisons,
            "threads": plan.threads,
            "memory_bytes": PROCESS_BYTES + min(plan.pool, plan.threads * max(task_bytes, default=0)),
            "disk_bytes": sum(size for _, size in self._disk_needs()),
            "seconds": 2 + seconds / plan.threads,
        }

    def run(self) -> Comparison:
        require_disk(self._disk_needs())
        journals = None
        if self.folder:
            journals = self.folder.path / _JOURNALS
            if not self.folder.begin(self._key, self._files):
                remove_folder(journals)
        networks = [self._network(place) for place in range(len(self.species))]
        results = [
            compare_pair(
                (self.species[a].name, self.species[b].name),
                (networks[a], networks[b]),
                matched,
                self.scoring,
                self.engine,
                self.scratch,
                journals,
            )
            for (a, b), matched in self.matched.items()
        ]
        run = self.record.finish(
            self.engine.timings,
            parameters=self.method.attributes() | dataclasses.asdict(self.scoring),
            inputs=self._inputs(),
            orthologs_digest=self._ortholog_digest,
            threads=self.engine.plan.threads,
            verdicts=[result.verdict for result in results],
        )
        names = [one.name for one in self.species]
        comparison = Comparison(results, dict(zip(names, networks, strict=True)), run)
        if self.folder:
            self._write(self.folder, comparison)
        return comparison

    def _network(self, place: int) -> Similarity:
        data = self.species[place].data
        if isinstance(data, Similarity):
            return data
        # References first, so that CCS reads few blocks; then scored genes, so that the background skips tiles.
        own = [(matched, GENES[pair.index(place)]) for pair, matched in self.matched.items() if place in pair]
        first = [gene for matched, column in own for gene in matched.references[column]]
        first += [gene for matched, column in own for gene in matched.pairs[column]]
        network = self.builds[place].run(first, f"sp{place + 1}")
        network.scratch = self._home
        return network

    def _disk_needs(self) -> list[tuple[Path, int]]:
        """A store that is new, and in one comparison, begins with its references; any other needs a panel."""
        panels = [0]
        for pair, matched in self.matched.items():
            direct = len(self.matched) == 1 and self.scoring.use_only_1to1 and not self.scoring.collapse
            gathered = [p for p in pair if not (direct and p in self.builds and not self.builds[p].existed)]
            widths = (len(self.species[place].genes.genes) * self._item_bytes(place) for place in gathered)
            panels.append(len(matched.references) * sum(widths))
        stores = {build.path: build.disk_bytes for build in self.builds.values()}
        return [*stores.items(), (self.scratch, max(panels))]

    def _item_bytes(self, place: int) -> int:
        data = self.species[place].data
        attributes = data.attrs if isinstance(data, Similarity) else self.method.attributes()
        return 2 if attributes["dtype"] == "uint16" else 4

    def _inputs(self) -> list[dict[str, Any]]:
        inputs = []
        for place, one in enumerate(self.species):
            data = one.data
            if isinstance(data, Similarity):
                facts = {name: data.attrs[name] for name in ("n_samples", "transform", "preparation", "input_digest")}
                facts |= {"store": str(data.path), "reused": True}
            else:
                facts = {"n_samples": len(data.samples), "transform": data.transform, "preparation": data.settings}
                build = self.builds[place]
                facts |= {"input_digest": data.expression.digest, "store": str(build.path), "reused": build.reused}
            sizes = {"n_genes": len(one.genes.genes), "n_left_out": len(one.genes.reasons())}
            inputs.append({"species": one.name, "source": one.genes.name} | sizes | facts)
        return inputs

    def _subfolder(self, pair: tuple[int, int]) -> str:
        if len(self.matched) == 1:
            return ""
        names = [re.sub(r"[^\w-]", "_", one.name)[:80] for one in self.species]
        if len({name.lower() for name in names}) < len(names):
            names = [f"sp{place + 1}" for place in range(len(names))]
        return f"{names[pair[0]]}__v__{names[pair[1]]}/"

    def _write(self, folder: OutputFolder, comparison: Comparison) -> None:
        for name, table in self._extra_tables.items():
            folder.write_table(name, table)
        for pair, result in zip(self.matched, comparison.pairs, strict=True):
            for table_name in _TABLES:
                folder.write_table(f"{self._subfolder(pair)}{table_name}.tsv", getattr(result, table_name))
        if len(comparison.pairs) > 1:
            folder.write_table("summary.tsv", comparison.summary)
            folder.write_table("species.tsv", comparison.species_matrix.reset_index(allow_duplicates=True))
            folder.write_table("orthogroups.tsv", comparison.orthogroups)
        if self._report:
            from coexpr_dask.report.pages import comparison_page

            folder.write_text("report.html", comparison_page(comparison))
        folder.write_json("run.json", comparison.run)
