import errno
import os
import sqlite3
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import pytest
from pydicom import dcmread
from pynetdicom import AE

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.network.receive import Receiver
from sparsepet_clinical.node import spool
from sparsepet_clinical.node.ledger import Ledger
from sparsepet_clinical.node.listener import answer_store
from sparsepet_clinical.node.spool import Announced, WrongObjectError
from tests.support.toy_site import save_pet


@pytest.fixture
def dataset(tmp_path):
    return dcmread(save_pet(tmp_path / "pet")[0])


def status_of(bench, dataset):
    on_store = partial(answer_store, spool=bench.spool, on_arrival=lambda: None)
    with closing(Receiver("NODE", 0, (), on_store)) as receiver:
        entity = AE()
        entity.add_requested_context(dataset.SOPClassUID)
        association = entity.associate("127.0.0.1", receiver.port)
        status = association.send_c_store(dataset).Status
        association.release()
    return status


def is_empty(bench):
    files = [*bench.folder.glob("spool/*"), *bench.folder.glob("incoming/*")]
    return not files and not bench.ledger.rows("SELECT * FROM series")


def test_file_sync_rename_folder_sync_and_commit_come_in_that_order_before_the_reply(bench, dataset, monkeypatch):
    steps, fsync, replace, transaction = [], os.fsync, Path.replace, bench.ledger.transaction
    spool_inode = (bench.folder / "spool").stat().st_ino

    def traced_fsync(descriptor):
        fsync(descriptor)
        steps.append("sync folder" if os.fstat(descriptor).st_ino == spool_inode else "sync file")

    @contextmanager
    def traced_transaction():
        with transaction() as db:
            assert db.execute("PRAGMA synchronous").fetchone()[0] == 2  # FULL
            yield db
        steps.append("commit")

    monkeypatch.setattr(os, "fsync", traced_fsync)
    monkeypatch.setattr(Path, "replace", lambda path, target: steps.append("rename") or replace(path, target))
    monkeypatch.setattr(bench.ledger, "transaction", traced_transaction)
    assert status_of(bench, dataset) == 0
    assert steps == ["sync file", "rename", "sync folder", "commit"]
    [stored] = bench.folder.glob("spool/*")
    assert dcmread(stored) == dataset


@pytest.mark.parametrize(("code", "status"), [(errno.ENOSPC, 0xA700), (errno.EIO, 0x0110)])
def test_what_cannot_be_synced_is_not_acknowledged(bench, dataset, monkeypatch, code, status):
    def fail(path):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(spool, "sync", fail)
    assert status_of(bench, dataset) == status
    assert is_empty(bench)


@pytest.mark.filterwarnings("ignore:Invalid value for VR UI")
@pytest.mark.parametrize(
    ("keyword", "value"), [("SeriesInstanceUID", "../../up"), ("StudyInstanceUID", ""), ("PixelData", b"..")]
)
def test_an_unusable_object_is_refused_and_leaves_nothing(bench, dataset, keyword, value):
    setattr(dataset, keyword, value)
    assert status_of(bench, dataset) == 0xC000
    assert is_empty(bench)


def test_an_object_that_contradicts_its_request_is_refused(bench, dataset):
    with pytest.raises(WrongObjectError):
        bench.spool.store(b"", Path(dataset.filename).read_bytes(), Announced(dataset.SOPClassUID, "1.2.3", "A@h"))
    assert is_empty(bench)


def test_a_ledger_of_a_later_release_or_a_damaged_one_is_refused(tmp_path):
    Ledger(tmp_path).close()
    with closing(sqlite3.connect(tmp_path / "ledger.sqlite")) as db:
        db.execute("PRAGMA user_version = 2")
    with pytest.raises(InputError, match="format version 2"):
        Ledger(tmp_path)
    (tmp_path / "ledger.sqlite").write_text("something else" * 20)
    with pytest.raises(InputError, match="cannot be opened"):
        Ledger(tmp_path)
