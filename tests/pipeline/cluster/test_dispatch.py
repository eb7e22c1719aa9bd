"""`process` on a real scheduler and workers."""

import shutil
import signal
import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from pydicom import dcmread

from sparsepet_clinical import __version__, api
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.pipeline.cluster import connection, dispatch
from sparsepet_clinical.pipeline.cluster.dispatch import Cluster
from sparsepet_clinical.pipeline.cluster.parcel import Parcel
from sparsepet_clinical.pipeline.cluster.settings import ClusterSettings
from sparsepet_clinical.pipeline.failure import Failure
from sparsepet_clinical.pipeline.job import make_job
from sparsepet_clinical.pipeline.job_process import Bounds
from sparsepet_clinical.plugin.contract import no_progress
from sparsepet_clinical.staging import scratch_folder
from tests.support.certificates import Authority
from tests.support.cli import error_of, run
from tests.support.cluster import blind_to, dask_cluster, has_ended, held_at, read_only
from tests.support.dicom_files import only_series
from tests.support.namespace import require_private_network
from tests.support.node import eventually
from tests.support.tiny_plugin import MODEL_VARIABLE, TINY, TinySettings
from tests.support.toy_site import save_pet

pytestmark = pytest.mark.usefixtures("tiny_site")

PATIENT = {"PatientName": "Quixote^Alonso", "PatientID": "MRN4711"}


def contents(out):
    """All but the times at which the files were written."""
    found = {"table": (out / "batch.csv").read_bytes(), "entries": sorted(p.relative_to(out) for p in out.rglob("*"))}
    for path in out.glob("*/*/*.dcm"):
        dataset = dcmread(path)
        for keyword in ("InstanceCreation{}", "Content{}", "{}OfSecondaryCapture"):
            dataset.pop(keyword.format("Date"), None)
            dataset.pop(keyword.format("Time"), None)
        found[path.relative_to(out)] = dataset, path.stat().st_mode
    return found | {path.relative_to(out): path.read_bytes() for path in out.glob("*/qa.json")}


def test_over_tls_results_equal_the_local_ones_though_a_worker_is_killed(tmp_path, monkeypatch):
    (home := tmp_path / "Quixote").mkdir()
    monkeypatch.chdir(home)
    for n in range(3):
        save_pet(Path(f"in/{n}"), **PATIENT)
    save_pet(Path("in/3"), SeriesDescription="poison", **PATIENT)
    Path("gain").write_text("1.25")
    settings = {"gain": "gain", "latch": (latch := tmp_path / "latch")}
    local = api.process("in", "local", settings=settings)
    assert ["Quixote" in (outcome.error or "") for outcome in local] == [False, False, False, True]

    authority = Authority(tmp_path / "tls")
    with dask_cluster(tmp_path / "dask", authority.issue("dask")) as cluster, ThreadPoolExecutor(1) as thread:
        # Each could run two jobs at once, but has memory for one.
        cluster.start_worker("nursed", "--nanny", "--nthreads", "2", "--resources", "MEMORY=3e9")
        cluster.start_worker("bare", "--no-nanny", "--nthreads", "2", "--resources", "MEMORY=3e9")
        cluster.await_workers("nursed", "bare")
        latch.mkdir()
        options = {"scheduler": cluster.address, "cluster": cluster.settings | {"memory_mb": 2000}}
        batch = thread.submit(api.process, "in", "remote", settings=settings, **options)
        try:
            pids = {cluster.owner_of(pid): pid for pid in held_at(latch, 2)}
            assert sorted(pids) == ["bare", "nursed"]
            assert "Quixote" not in everything_known_to(cluster)
            cluster.kill("bare")
            eventually(lambda: has_ended(pids["bare"]))
            assert len(held_at(latch)) == 2
        finally:
            shutil.rmtree(latch)
        assert [outcome.error for outcome in batch.result(120)] == [outcome.error for outcome in local]
        assert contents(home / "remote") == contents(home / "local")
        assert not any(word in cluster.logs() + everything_known_to(cluster) for word in ("Quixote", "MRN4711"))

        assert not answers_without_certificate(cluster.address, authority.ca)
        monkeypatch.setattr(connection, "_CONNECT_S", 1)
        stranger = Authority(tmp_path / "other").issue("stranger")
        options = cluster.options(certificate=stranger.certificate, key=stranger.key)
        assert "are not from one authority" in error_of("process", "in", "--out", "no", *options)
        with pytest.raises(InputError, match="or it demands TLS"):
            api.process("in", "no", scheduler=cluster.address.replace("tls", "tcp"))
        assert not Path("no").exists()
    assert "cluster" not in {one.name for one in threading.enumerate()}


def everything_known_to(cluster):
    """What the scheduler and the workers hold about tasks, from which their dashboards are drawn."""
    from distributed import Client, Security

    files = {name: str(path) for name, path in cluster.settings.items()}
    security = Security(tls_ca_file=files["ca"], tls_client_cert=files["certificate"], tls_client_key=files["key"])
    with Client(cluster.address, security=security, set_as_default=False) as client:
        state = repr(client.sync(client.scheduler.get_cluster_state, exclude=[]))
    assert "tiny-" in state
    return state


def answers_without_certificate(address, ca):
    """A Dask scheduler speaks first to whoever gets in."""
    with socket.create_connection(("127.0.0.1", int(address.rpartition(":")[2])), 60) as plain:
        try:
            with ssl.create_default_context(cafile=ca).wrap_socket(plain, server_hostname="127.0.0.1") as secured:
                return bool(secured.recv(1))
        except (ssl.SSLError, ConnectionError):
            return False


def test_unfit_workers_are_refused_by_name_and_no_job_waits_for_ever(tmp_path, monkeypatch, caplog):
    save_pet(tmp_path / "in")
    (out := tmp_path / "out").mkdir()
    for name in ("ours", "theirs"):
        (tmp_path / name).write_text(name)
    monkeypatch.setenv(MODEL_VARIABLE, str(tmp_path / "ours"))
    process = ("process", tmp_path / "in", "--out", out)
    with dask_cluster(tmp_path / "dask") as cluster:
        assert "has no workers" in error_of(*process, *cluster.options(wait_s=0))

        (old := tmp_path / "old/sparsepet_clinical").mkdir(parents=True)
        (old / "__init__.py").write_text('__version__ = "0.1"')
        cluster.start_worker("old", PYTHONPATH=str(old.parent))
        cluster.start_worker("next", "--no-nanny", "--preload", "import sparsepet_clinical as s; s.__version__ = '99'")
        cluster.start_worker("retrained", **{MODEL_VARIABLE: str(tmp_path / "theirs")})
        cluster.start_worker("apart", prefix=blind_to(out))
        cluster.start_worker("reader", prefix=read_only(out))
        cluster.await_workers("old", "next", "retrained", "apart", "reader")
        monkeypatch.setattr(dispatch, "_MOST_NAMED", 5)
        error = error_of(*process, *cluster.options())
        for cause in (
            f"old lacks sparsepet-clinical {__version__}",
            f"next has sparsepet-clinical 99, not {__version__}",
            "retrained has another model for tiny",
            "apart cannot write to the folder for results",
            "reader cannot write to the folder for results",
        ):
            assert cause in error
        assert "retrained declares GPU=0 in its --resources, and a job needs 1" in error_of(
            *process, *cluster.options(gpu="true")
        )
        assert [path.name for path in out.iterdir()] == ["batch.csv"]

        # With that model here too, the one worker that fits takes the job, and the others are named.
        monkeypatch.setenv(MODEL_VARIABLE, str(tmp_path / "theirs"))
        caplog.clear()
        assert run(*process, *cluster.options()).exit_code == 0
        assert caplog.text.count("The worker next is passed over: it has sparsepet-clinical 99") == 1
        assert all(one.poll() is None for one in cluster.processes.values())

        # One that hangs does not hide the others.
        cluster.processes["next"].send_signal(signal.SIGSTOP)
        with monkeypatch.context() as patch:
            patch.setattr(connection, "_INTRODUCTIONS_S", 0.5)
            with closing(Cluster(cluster.address, ClusterSettings())) as link:
                eventually(lambda: link.n_slots == 3)
        cluster.kill("next")

        (latch := tmp_path / "latch").mkdir()
        job = make_job(TINY, TinySettings(latch=latch), {"pet": only_series(tmp_path / "in")})
        with closing(Cluster(cluster.address, ClusterSettings())) as link, scratch_folder(out) as scratch:
            failure = link.run(Parcel.pack(job, "1", out), scratch, out, Bounds(0.5, None), no_progress, lambda: True)
        assert failure == Failure("It ran for longer than job_limit_s, 0.5 s, and was stopped.")


def test_a_scheduler_or_worker_with_dasks_own_default_of_every_interface_gets_no_job(tmp_path):
    require_private_network()
    save_pet(tmp_path / "in")
    process = ("process", tmp_path / "in", "--out", tmp_path / "out")
    with dask_cluster(tmp_path / "dask") as cluster:
        cluster.host = []
        cluster.start_worker("open")
        cluster.await_workers("open")
        assert "open listens for plain TCP beyond loopback" in error_of(*process, *cluster.options())
        cluster.kill("scheduler", "open")
        options, cluster.host = cluster.options(), ["--host", "0.0.0.0"]
        cluster.start_scheduler()
        assert f"scheduler at {options[1]} listens for plain TCP beyond loopback" in error_of(*process, *options)
