import json
import time
from dataclasses import replace

from pydicom import dcmread

from sparsepet_clinical.node.status import read_audit
from sparsepet_clinical.plugin import Role, Scope, SeriesKind
from tests.support.bench import SEND
from tests.support.cli import run
from tests.support.toy_plugins import TOY, takes
from tests.support.toy_site import save_pet, save_t1

HOUR = f"commitment = false\nretention = {{ days = {1 / 24}, audit_days = {3 / 24} }}\n"


def kept(bench):
    return [len(list((bench.folder / name).iterdir())) for name in ("spool", "jobs", "receipts")]


def test_a_delivered_or_untaken_study_goes_whole_after_its_time_and_the_audit_trail_later(bench, tmp_path):
    bench.restart(SEND + HOUR)
    bench.receive(save_pet(tmp_path / "pet", PatientName="Quixote") + save_t1(tmp_path / "t1", StudyInstanceUID="1.9"))
    bench.work()
    bench.sweep(3500)
    assert kept(bench) == [12, 1, 1]
    bench.restart()
    bench.sweep(400)
    assert (kept(bench), bench.jobs()) == ([0, 0, 0], [])
    tables = {name for [name] in bench.ledger.rows("SELECT name FROM sqlite_schema WHERE type = 'table'")}
    filled = {name for name in tables if bench.ledger.rows(f"SELECT 1 FROM {name}")}
    assert filled == {"audit", "counters", "sqlite_sequence"}
    assert [entry.action for entry in read_audit(bench.folder, 2)] == ["removed"] * 2
    assert not any(b"Quixote" in path.read_bytes() for path in bench.folder.rglob("*") if path.is_file())
    bench.sweep(3 * 3600)
    assert read_audit(bench.folder) == []
    bench.receive(save_pet(tmp_path / "next"))
    assert bench.jobs()[0].id == 2


def test_nothing_undelivered_held_failed_waiting_or_uncommitted_goes_until_it_is_cancelled(bench, tmp_path):
    routes = [("QA", "settings.gain = 4"), ("BAD", "settings.fault = 'raise'"), ("KEEP", "send_to = []")]
    routes += [("DOWN", "send_to = ['DOWN@down.invalid:1']"), ("UNCOMMITTED", ""), ("SHORT", "")]
    toml = "".join(f"[[routes]]\nplugin = 'toy'\ncalled = '{called}'\n{more}\n" for called, more in routes)
    bench.restart(SEND + HOUR.replace("false", "true") + toml)
    bench.inboxes["DOWN@down.invalid:1"].go_down()
    for n, (called, _) in enumerate(routes):
        files = save_pet(tmp_path / called, StudyInstanceUID=f"1.{n}")
        bench.receive(files[called == "SHORT" :], called=called)
    assert sorted(bench.work()) == ["done", "done", "done", "failed", "held", "waiting"]
    bench.sweep(2 * 3600)
    assert kept(bench) == [35, 4, 4]
    for job in json.loads(run("jobs", "list", bench.folder, "--json").stdout):
        run("jobs", "cancel", bench.folder, job["id"])
    bench.sweep(3500)
    assert kept(bench)[:2] == [35, 4]
    bench.sweep(400)
    assert (kept(bench), [job.route for job in bench.jobs()]) == ([6, 1, 1], ["routes.4"])


def test_no_jump_of_any_clock_removes_anything(bench, tmp_path, monkeypatch):
    bench.restart(HOUR)
    bench.receive(save_t1(tmp_path / "t1"))
    bench.work()
    monkeypatch.setattr(time, "time", lambda: 4e9)
    bench.write("UPDATE instances SET received = '1999-01-01 00:00:00'")
    bench.now += 1e9
    bench.sweep(600)
    assert len(list(bench.folder.glob("spool/*"))) == 6


def test_a_scanners_series_outlives_its_study_and_forever_keeps_all(bench, tmp_path):
    plugins = [replace(TOY, roles=(TOY.roles[0], Role("norm", takes(SeriesKind.T1), False, Scope.SCANNER)))]
    bench.restart(f"{SEND}commitment = false\nretention.days = 'forever'", plugins)
    bench.receive(save_t1(tmp_path / "norm") + save_pet(tmp_path / "pet"))
    assert bench.work() == ["done"]
    bench.write("UPDATE counters SET running_s = 1e12")
    bench.sweep(100)
    assert kept(bench) == [12, 1, 1]
    bench.restart(SEND + HOUR, plugins)
    bench.sweep(100)
    assert kept(bench) == [6, 0, 0]


def test_an_acknowledged_copy_keeps_its_study_as_long_as_a_new_object_would(bench, tmp_path):
    bench.restart(HOUR)
    t1 = save_t1(tmp_path / "t1")
    bench.receive(t1)
    bench.work()
    bench.sweep(3500)
    bench.receive([max(t1, key=lambda path: dcmread(path).SOPInstanceUID)])
    bench.sweep(400)
    assert len(list(bench.folder.glob("spool/*"))) == 6
