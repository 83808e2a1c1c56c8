"""Paths and small helpers that tests share."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest

DATA = Path(__file__).parent / "data"
INPUTS = DATA / "inputs"
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
GENES = ["gene_sp1", "gene_sp2"]


def public(analysis):
    """Return the folder of an analysis' reference values on real data, which the repository does not hold."""
    if "COEXPR_DASK_REFERENCE" not in os.environ:
        pytest.skip("COEXPR_DASK_REFERENCE is not set")
    return Path(os.environ["COEXPR_DASK_REFERENCE"], analysis, "public")


@contextmanager
def open_page(path):
    """Open a report in Chromium, and fail if it loads anything, or raises a fault or a dialog."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("no Chromium on the PATH")
    from playwright.sync_api import sync_playwright

    address, requests, faults = Path(path).resolve().as_uri(), [], []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", faults.append)
        page.goto(address)
        yield page
    assert [url for url in requests if not url.startswith("data:")] == [address]
    assert not faults


def slow_but(values, *quick):
    """Mark all of a test's parameters as slow, but for these."""
    marked = ((value, () if value in quick else pytest.mark.slow) for value in values)
    return [pytest.param(*value if isinstance(value, tuple) else [value], marks=marks) for value, marks in marked]


def read_tsv(path, **keywords):
    return pd.read_csv(path, sep="\t", **keywords)


def by_pair(table):
    return table.set_index(GENES).sort_index()


def pair_set(table):
    return set(zip(table["gene_sp1"], table["gene_sp2"], strict=True))


def snapshot(folder):
    """Return every file's bytes and time, to show that nothing touched it."""
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in Path(folder).rglob("*") if path.is_file()}


def assert_same_scores(ours, expected):
    ours, expected = by_pair(ours), by_pair(expected)
    pd.testing.assert_frame_equal(ours.filter(like="CCS"), expected.filter(like="CCS"), atol=2e-5)
    pd.testing.assert_frame_equal(ours[["genome_ORS", "pvalue"]], expected[["genome_ORS", "pvalue"]], atol=1e-3)
    assert ours["significant"].equals(expected["significant"])


_SIGNAL_AT = """
import os, sys
from coexpr_dask.cli import main
signal, place, calls = int(sys.argv[1]), sys.argv[2], int(sys.argv[3])

def watch(event, arguments):
    global calls
    if event in ("os.rename", "os.remove") and place in str(arguments[:2]) and os.path.exists(arguments[0]):
        calls -= 1
        if not calls:
            os.kill(os.getpid(), signal)

sys.addaudithook(watch)
main(sys.argv[4:])
"""


def run_until(signal, place, calls, *command, prelude=""):
    """Run a command that sends itself ``signal`` as it writes or deletes its n-th file with ``place`` in the name."""
    arguments = map(str, (int(signal), place, calls, *command))
    return subprocess.run(
        [sys.executable, "-c", prelude + _SIGNAL_AT, *arguments], capture_output=True, text=True, timeout=120
    )


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
