"""The backup of a running node that docs/operating.md describes: the ledger first, and the files after it."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.support.toy_site import save_pet


@pytest.mark.parametrize("ledger_saved", ["empty", "queued", "running"])
def test_a_ledger_that_is_older_than_the_files_repeats_no_job(bench, tmp_path, ledger_saved):
    backup = tmp_path / "backup"
    backup.mkdir()

    def save_ledger(moment):
        if moment == ledger_saved:
            live, copy = (sqlite3.connect(folder / "ledger.sqlite") for folder in (bench.folder, backup))
            with closing(live), closing(copy):
                live.backup(copy)

    save_ledger("empty")
    bench.receive(save_pet(tmp_path / "pet"))
    assert bench.after(1000) == [("queued", "pet")]
    save_ledger("queued")
    bench.worker.meanwhile = lambda: save_ledger("running")
    assert bench.work() == ["done"]
    skipped = shutil.ignore_patterns("ledger.sqlite*", ".partial-*")
    shutil.copytree(bench.folder, backup, ignore=skipped, dirs_exist_ok=True)

    bench.folder = backup
    bench.restart()
    assert [state for state in bench.work() if state != "superseded"] == ["done"]
    assert bench.worker.n_runs == 1
