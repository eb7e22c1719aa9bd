"""The files under deployment/ agree with the node and with each other."""

import json
import re
import shutil
from pathlib import Path

import pytest
import yaml

from sparsepet_clinical.node.config import load_config
from sparsepet_clinical.node.routes import load_routes
from sparsepet_clinical.plugin.discovery import discover

DEPLOYMENT = Path(__file__).parents[1] / "deployment"


def config_of(name, folder):
    shutil.copy(DEPLOYMENT / name, folder / "node.toml")
    config = load_config(folder)
    assert len(load_routes(config, discover())) == 2
    return config


def test_the_compose_node_and_its_orthanc_know_each_other(tmp_path):
    config = config_of("compose-node.toml", tmp_path)
    orthanc = json.loads((DEPLOYMENT / "orthanc/orthanc.json").read_text())
    assert list(orthanc["DicomModalities"].values()) == [[config.ae_title, "node", config.port]]
    assert {*map(str, config.send_to + config.fetch_from)} == {f"{orthanc['DicomAet']}@orthanc:{orthanc['DicomPort']}"}
    published = re.findall(r'- "(.*):\d+:(\d+)"', (DEPLOYMENT / "compose.yaml").read_text())
    assert published == [("127.0.0.1", str(n)) for n in (config.page.port, orthanc["DicomPort"], orthanc["HttpPort"])]


def test_the_compose_cluster_speaks_only_tls_and_keeps_the_ledger_from_its_workers(tmp_path):
    config = config_of("compose-cluster.toml", tmp_path)
    services = yaml.safe_load((DEPLOYMENT / "compose-cluster.yaml").read_text())["services"]
    published = [port for service in services.values() for port in service.get("ports", ())]
    assert (published, config.require_tls) == ([f"{config.port}:{config.port}"], True)
    tls = f"--tls-ca-file {config.cluster.ca} --tls-cert {config.cluster.certificate} --tls-key {config.cluster.key}"
    for name in ("scheduler", "worker"):
        assert tls in services[name]["command"]
        assert "--dashboard-address 127.0.0.1:0" in services[name]["command"]
        assert not any(volume.startswith("node:") for volume in services[name]["volumes"])
    worker = services["worker"]
    assert worker["command"].startswith(f"worker {config.scheduler} ")
    assert float(re.search(r"MEMORY=(\S+)", worker["command"])[1]) >= config.cluster.resources["MEMORY"]
    assert f"shared:{config.cluster.shared}" in set(worker["volumes"]) & set(services["node"]["volumes"])
    assert worker["deploy"]["replicas"] == config.workers


@pytest.mark.parametrize(
    ("toml", "manager", "key"),
    [
        ("node.toml", "sparsepet-clinical.service", "TimeoutStopSec="),
        ("compose-node.toml", "compose.yaml", "stop_grace_period: "),
        ("compose-cluster.toml", "compose-cluster.yaml", "stop_grace_period: "),
    ],
)
def test_a_node_is_given_time_to_drain(tmp_path, toml, manager, key):
    assert int(re.search(rf"{key}(\d+)", (DEPLOYMENT / manager).read_text())[1]) > config_of(toml, tmp_path).drain_s
