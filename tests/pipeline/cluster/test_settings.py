import subprocess
import sys

import pytest

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.pipeline.cluster.settings import ClusterSettings, is_protected, scheduler_address
from tests.support.cli import error_of

TLS = ClusterSettings(certificate="a.pem", ca="ca.pem")


@pytest.mark.parametrize(
    ("typed", "settings", "address"),
    [
        ("localhost:8786", ClusterSettings(), "tcp://localhost:8786"),
        (" TCP://127.0.0.1:8786/ ", ClusterSettings(), "tcp://127.0.0.1:8786"),
        ("[::1]:8786", ClusterSettings(), "tcp://[::1]:8786"),
        ("dask.invalid:8786", TLS, "tls://dask.invalid:8786"),
    ],
)
def test_an_address_is_taken_as_people_type_it(typed, settings, address):
    assert scheduler_address(typed, settings) == address
    assert is_protected(address)


@pytest.mark.parametrize(
    ("typed", "settings", "cause"),
    [
        ("tcp://dask.invalid:8786", ClusterSettings(), "plain TCP to another machine"),
        ("192.0.2.1:8786", ClusterSettings(), "plain TCP to another machine"),
        ("tls://dask.invalid:8786", ClusterSettings(), "needs the cluster settings certificate"),
        ("tcp://127.0.0.1:8786", TLS, "would not use the cluster's certificate"),
        *((typed, TLS, "is not tls://HOST:PORT") for typed in ("", "dask", "ucx://a:1", "a:0", "a:99999")),
    ],
)
def test_an_unsafe_or_malformed_address_is_refused(typed, settings, cause):
    with pytest.raises(InputError, match=cause):
        scheduler_address(typed, settings)


def test_mistakes_are_named_before_anything_is_read_or_called(tmp_path, monkeypatch):
    process = ("process", tmp_path, "--out", tmp_path / "out")
    assert "need a scheduler" in error_of(*process, "--cluster", "gpu=true")
    process += ("--scheduler", "127.0.0.1:1")
    assert "gpus is not a setting. Known: certificate" in error_of(*process, "--cluster", "gpus=1")
    assert "--cluster takes KEY=VALUE" in error_of(*process, "--cluster", "gpu")
    assert "a.pem cannot be read" in error_of(*process, "--cluster", "certificate=a.pem", "--cluster", "ca=ca.pem")
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "pip install 'sparsepet-clinical[dask]'" in error_of(*process)
    (tmp_path / "node.toml").write_text('scheduler = "127.0.0.1:1"')
    assert "scheduler needs cluster.shared" in error_of("serve", tmp_path)
    (tmp_path / "node.toml").write_text('scheduler = "dask.invalid:1"\ncluster.shared = "shared"')
    assert "plain TCP to another machine" in error_of("serve", tmp_path)


def test_nothing_local_imports_dask():
    modules = "sparsepet_clinical.node.node, sparsepet_clinical.pipeline.batch"
    code = f"import sys, {modules}; print(sorted({{'dask', 'distributed', 'tornado'}} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
