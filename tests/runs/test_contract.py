"""The promises that hold for every analysis. A new one joins by being registered."""

import dataclasses
import inspect
import json
import os
import pkgutil
import signal
import subprocess
import sys
from pathlib import Path

import click
import numpy as np
import pandas as pd
import pytest
import toy
from contract import COMMANDS, command_line, quick
from support import run_until, slow_but, snapshot

import coexpr_dask as cx
from coexpr_dask.blocks.engine import Engine
from coexpr_dask.cli.analyses import analysis_command
from coexpr_dask.cli.options import keywords as keywords_of_flags
from coexpr_dask.settings.fields import alternatives
from coexpr_dask.settings.register import ANALYSES

WITH_FOLDERS = [command for command in COMMANDS if "out" in ANALYSES[command].settings.names()]
every_command = pytest.mark.parametrize("command", COMMANDS)
QUICK = "compare", "modules", "diff ztest", "ingest", "similarity", "edges", "spreads"
every_folder = pytest.mark.parametrize("command", slow_but(WITH_FOLDERS, *QUICK))


def run(command, **keywords):
    return cx.run_analysis(ANALYSES[command].settings(**keywords))


def analysis_of(command):
    return pkgutil.resolve_name(ANALYSES[command].analysis_path)


def visible(folder):
    return {path: content for path, content in snapshot(folder).items() if "/." not in path.as_posix()}


def tables(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*.tsv")}


def fail(*_, **__):
    raise OSError(28, "No space left on device")


@pytest.mark.parametrize("command", slow_but(COMMANDS, *QUICK))
def test_a_refused_or_failed_run_leaves_earlier_results(command, monkeypatch):
    run(command, **quick(command) | ({"report": False} if command in WITH_FOLDERS else {}))
    before, other = visible("out"), quick(command, seed=1)
    with pytest.raises(cx.StoreError, match="overwrite"):
        run(command, **other)
    with pytest.raises(cx.ResourceError):
        run(command, **other, overwrite=True, memory="1MB")
    # As late as each kind of run can fail: in its report, or as its store or file is finished.
    with monkeypatch.context() as patch:
        patch.setattr(cx.Result, "report", fail)
        patch.setattr("coexpr_dask.io.network_files.write_tsv", fail)
        if command not in WITH_FOLDERS:
            patch.setattr("coexpr_dask.blocks.store.Store.finish", fail)
        with pytest.raises(OSError, match="No space"):
            run(command, **other, overwrite=True)
    assert visible("out") == before

    late = {"report": False} if command in WITH_FOLDERS else {}
    run(command, **other | late, overwrite=True)
    run(command, **quick(command, seed=1, out="clean") | late)
    assert visible("out") != before
    assert tables("out") == tables("clean")
    assert not list(Path().rglob("*.next-*"))


@every_folder
def test_a_finished_run_is_reused_and_a_changed_file_is_kept(command, monkeypatch):
    keywords = quick(command) | {"report": False}
    first = run(command, **keywords)
    before = visible("out")
    with monkeypatch.context() as patch:
        patch.setattr(analysis_of(command), "compute", fail)
        again = run(command, **keywords | {"n_cores": 1, "block_size": 100})
        assert visible("out") == before
        assert again.run == first.run == json.loads(Path("out/run.json").read_text())
        assert repr(again) == repr(first) or command == "spreads"
        assert again.tables.keys() == first.tables.keys() >= {"skipped"}
        for name, table in first.tables.items():
            pd.testing.assert_frame_equal(again.tables[name].isna(), table.isna())
            pd.testing.assert_frame_equal(again.tables[name].dropna(axis=1), table.dropna(axis=1))
        assert first.skipped.columns.tolist()[-5:] == ["what", "input", "name", "partner", "reason"]

        written = tables("out")
        Path("out/skipped.tsv").unlink()
        run(command, **keywords | {"report": True})
        assert tables("out") == written
        assert Path("out/report.html").stat().st_size

    Path("out/skipped.tsv").write_text("my notes")
    with pytest.raises(cx.StoreError, match=r"skipped\.tsv changed"):
        run(command, **keywords)
    assert Path("out/skipped.tsv").read_text() == "my notes"
    run(command, **keywords, overwrite=True)
    assert tables("out") == written


@pytest.mark.parametrize("command", slow_but(COMMANDS, *QUICK))
def test_any_spelling_of_a_number_or_a_default_is_one_setting(command, monkeypatch):
    kind, keywords = ANALYSES[command].settings, quick(command)
    keywords |= {"report": False} if command in WITH_FOLDERS else {}
    plain = kind(**keywords)
    run(command, **keywords)
    before = visible("out")
    monkeypatch.setattr(
        Engine, "run_graph", lambda engine, stage, *_, **__: stage in ("check chunks", "edges") or fail()
    )
    for spell in (float, np.int64, np.float64):
        spelt = {
            name: spell(value) if type(value) in (int, float) and value % 1 == 0 else value
            for name, value in plain.values().items()
        }
        assert json.dumps(kind(**spelt).values()) == json.dumps(plain.values())
    if command != "edges":
        run(command, **spelt)
    assert visible("out") == before
    if command in WITH_FOLDERS:
        assert json.loads(Path("out/run.json").read_text())["parameters"].keys() >= set(kind.names())


@every_command
def test_unknown_keywords_and_values_of_the_wrong_kind_raise(command):
    kind = ANALYSES[command].settings
    inputs = {field.name: None for field in dataclasses.fields(kind) if field.default is dataclasses.MISSING}
    with pytest.raises(TypeError, match="trheads"):
        kind(**inputs, trheads=2)
    for field in dataclasses.fields(kind):
        for wrong in {int: [2.5, True], float: ["0.5", np.nan], bool: ["no", 2]}.get(alternatives(field.type)[0], []):
            with pytest.raises(cx.InputError, match=field.name):
                kind(**inputs, **{field.name: wrong})


@every_command
def test_every_flag_is_a_keyword_with_the_same_default(command):
    kind, keywords = ANALYSES[command].settings, quick(command)
    parser = analysis_command(command, ANALYSES[command])
    words = command_line(command, keywords)[len(command.split()) :]
    given = keywords_of_flags(kind, parser.make_context(command, words).params)
    assert json.dumps(kind(**given).values()) == json.dumps(kind(**keywords).values())
    flags = {parameter.name for parameter in parser.params if isinstance(parameter, click.Option)}
    session = {"dry_run", "quiet", "scheduler", "dashboard", "tls_ca_file", "tls_cert", "tls_key"}
    assert flags - session <= set(kind.names())
    functions = [getattr(cx, name) for name in cx.__all__ if inspect.isfunction(getattr(cx, name))]
    signatures = [inspect.signature(function).parameters for function in (*functions, toy.spreads)]
    own = [parameters for parameters in signatures if set(parameters) == set(kind.names())]
    assert own or command in ("demo", "edges")  # these are simulate_species with compare, and Similarity.edges
    for parameters in own[:1] if command.startswith("diff") else own:
        for field in dataclasses.fields(kind):
            if parameters[field.name].default is not inspect.Parameter.empty:
                assert parameters[field.name].default == field.default


@every_command
def test_a_dry_run_writes_nothing(command, cli):
    keywords = quick(command)
    before = snapshot(".")
    assert "Expected on" in cli(*command_line(command, keywords), "--dry-run").stdout
    assert snapshot(".") == before
    assert not Path("out").exists()


@pytest.mark.parametrize("command", slow_but([one for one in COMMANDS if one not in ("ingest", "edges")], "compare"))
@pytest.mark.posix
def test_a_killed_run_resumes(command, cli, monkeypatch):
    keywords = quick(command) | ({"report": False} if command in WITH_FOLDERS else {})
    keywords |= {"block_size": 16} if command.startswith("diff") else {}  # a shorter pass is not worth saving
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(Path(toy.__file__).parent), os.getenv("PYTHONPATH", "")]))
    last_step = "run.json" if command in WITH_FOLDERS else "similarity/zarr.json"
    killed = run_until(signal.SIGKILL, last_step, 1, *command_line(command, keywords), prelude="import toy")
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    assert not Path("out/run.json").exists()

    calls, run_graph = [], Engine.run_graph

    def counting(engine, name, stages):
        for stage in stages:
            stage.task = lambda *arguments, task=stage.task: (calls.append(name), task(*arguments))[1]
        return run_graph(engine, name, stages)

    monkeypatch.setattr(Engine, "run_graph", counting)
    cli(*command_line(command, keywords))
    resumed = [stage for stage in calls if stage != "check chunks"]
    calls.clear()
    cli(*command_line(command, keywords | {"out" if command in WITH_FOLDERS else "store": "clean"}))
    assert tables("out") == tables("clean")
    assert len(resumed) < len(calls) or not calls


def test_editors_see_every_name_and_keyword():
    pytest.importorskip("mypy")
    script = [
        "import coexpr_dask as cx",
        *(f"reveal_type(cx.{name})" for name in cx.__all__),
        "cx.find_modules('a.tsv', out='b', power=8, n_cores=2).labels",
        "cx.compare('a.tsv', 'b.tsv', orthologs='o.tsv', alpha=0.1).conservation",
        "cx.find_modules('a.tsv', pwoer=8)",
        "cx.compare('a.tsv', 'b.tsv', orthologs='o.tsv', alpha='high')",
    ]
    Path("script.py").write_text("\n".join(script))
    command = [sys.executable, "-m", "mypy", "script.py", "--follow-imports=silent", "--ignore-missing-imports"]
    environment = os.environ | {"MYPYPATH": str(Path(cx.__file__).parent.parent)}
    said = subprocess.run([*command, "--no-site-packages"], env=environment, capture_output=True, text=True).stdout
    assert said.count("Revealed type") == len(cx.__all__)
    assert 'Revealed type is "Any"' not in said
    assert {int(line.split(":")[1]) for line in said.splitlines() if ": error:" in line} == {
        len(script) - 1,
        len(script),
    }
