import json
import socket
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from sparsepet_clinical.demo.pacs import StandInPacs
from sparsepet_clinical.node.status import read_audit
from tests.support.certificates import Authority
from tests.support.cli import error_of, run
from tests.support.toy_plugins import toy_model
from tests.support.toy_site import save_pet, write_distribution

ANY_PORT = "port = 0\nlimits.max_object_mb = 1\n"


def complaints(*arguments):
    """What is not ok, by subject. The exit status says whether anything failed."""
    result = run("doctor", *arguments, "--json")
    found = {one["subject"]: f"{one['level']}: {one['text']}" for one in json.loads(result.stdout)}
    assert result.exit_code == any(text.startswith("fail") for text in found.values())
    return {subject: text for subject, text in found.items() if not text.startswith("ok") and subject != "torch"}


def test_the_installation_is_sound():
    result = run("doctor")
    assert result.exit_code == 0
    assert result.stdout.count("matches its manifest") == 2


def test_a_plugin_that_fails_to_import_is_named_with_the_cause(toy_site):
    (toy_site / "needy.py").write_text(
        "from dataclasses import replace\nfrom tests.support.toy_plugins import TOY, Hook\n"
        "PLUGIN = replace(TOY, name='needy', run=Hook('absent_library:run', TOY.run.settings))"
    )
    write_distribution(toy_site, "others", {"needy": "needy:PLUGIN", "gone": "absent_package:PLUGIN"})
    found = complaints()
    assert found.keys() == {"plugin needy", "plugin gone"}
    assert "No module named 'absent_library'" in found["plugin needy"]
    assert "No module named 'absent_package'" in found["plugin gone"]


def test_a_new_node_is_left_as_it_was_and_a_mistake_is_named_by_its_key(tmp_path, toy_site):
    assert "is not a node" in error_of("doctor", tmp_path)
    run("init", tmp_path / "node", "--port", 0)
    assert complaints(tmp_path / "node").keys() <= {"peers", "disk"}
    assert [path.name for path in (tmp_path / "node").iterdir()] == ["node.toml"]
    (tmp_path / "node/node.toml").write_text("plugins.toy.gian = 1")
    assert "gian is not a setting" in complaints(tmp_path / "node")["node.toml"]


def test_models_peers_ports_and_disk(bench, tmp_path):
    model = toy_model(bench.folder / "model")
    with closing(StandInPacs(tmp_path / "pacs")) as pacs, socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        nobody = f"DEAD@127.0.0.1:{dead.getsockname()[1]}"
        bench.restart(f"{ANY_PORT}send_to = ['{pacs.address}']\nplugins.toy.model = 'model'")
        bench.folder.chmod(0o700)
        assert "until you `accept`" in complaints(bench.folder)["model of toy"]
        run("accept", bench.folder, "toy")
        assert complaints(bench.folder) == {}

        (model / "weights").write_text("changed")
        toml = (bench.folder / "node.toml").read_text().replace("port = 0", f"port = {pacs.address.port}")
        (bench.folder / "node.toml").write_text(f"fetch_from = ['{nobody}']\n" + toml.replace("_mb = 0", "_mb = 1e12"))
        found = complaints(bench.folder)
    assert found.keys() == {"model of toy", "port", f"peer {nobody}", "disk"}
    assert all(text.startswith("fail") for text in found.values())


def test_state_and_secrets_that_others_can_reach(bench):
    with TemporaryDirectory() as name:
        public = Path(name)
        public.chmod(0o755)
        (public / "password").write_text("sixteen characters")
        (public / "password").chmod(0o644)
        bench.restart(f"{ANY_PORT}stow = {{ port = 0, tls = false, password_file = '{public}/password' }}")
        assert f"Other users can open {public}/password." in complaints(bench.folder)["permissions"]
        public.chmod(0o700)
        (public / "password").write_text("short")
        found = complaints(bench.folder)
        assert "permissions" not in found
        assert "needs 16 characters" in found["credentials"]


@pytest.mark.parametrize(("days", "said"), [(-1, "fail: A certificate in it expired"), (5, "warn: It expires")])
def test_a_certificate_near_its_end(bench, tmp_path, days, said):
    ours = Authority(tmp_path / "tls").issue("node", not_after=datetime.now(UTC) + timedelta(days=days))
    bench.restart(f"{ANY_PORT}tls = {{ certificate = '{ours.certificate}', key = '{ours.key}', ca = '{ours.ca}' }}")
    assert complaints(bench.folder)["tls.certificate"].startswith(said)
    ours.key.unlink()
    assert "node.key cannot be read" in complaints(bench.folder)["credentials"]


def test_a_cluster_that_is_down_and_its_certificate(bench, tmp_path):
    ours = Authority(tmp_path / "tls").issue("node", not_after=datetime.now(UTC) + timedelta(days=5))
    cluster = f"shared = '{tmp_path}', certificate = '{ours.certificate}', key = '{ours.key}', ca = '{ours.ca}'"
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        address = f"tls://127.0.0.1:{dead.getsockname()[1]}"
        (bench.folder / "node.toml").write_text(f"{ANY_PORT}scheduler = '{address}'\ncluster = {{ {cluster} }}")
        found = complaints(bench.folder)
    assert found["cluster"].startswith("fail")
    assert address in found["cluster"]
    assert found["cluster.certificate"].startswith("warn: It expires")


def test_a_damaged_spool_and_a_damaged_or_old_ledger(bench, tmp_path):
    bench.restart(ANY_PORT)
    bench.receive(save_pet(tmp_path / "pet"))
    rotten, lost, *_ = bench.folder.glob("spool/*")
    rotten.write_bytes(rotten.read_bytes()[:-2] + b"!!")
    n_entries = len(read_audit(bench.folder))
    assert "spool" not in complaints(bench.folder)
    assert f"damaged: 1, such as {rotten.name}" in complaints(bench.folder, "--deep")["spool"]
    lost.unlink()
    assert f"missing: 1, such as {lost.name}" in complaints(bench.folder)["spool"]
    assert len(run("audit", bench.folder, "--json").stdout.splitlines()) == n_entries

    bench.close()
    ledger = bench.folder / "ledger.sqlite"
    with closing(sqlite3.connect(ledger)) as db:
        db.execute("PRAGMA user_version = 1")
    before = ledger.read_bytes()
    assert "which `serve` migrates" in complaints(bench.folder)["ledger"]
    assert ledger.read_bytes() == before
    ledger.write_bytes(before[:8192] + bytes(len(before) - 8192))
    assert "It is damaged" in complaints(bench.folder)["ledger"]
