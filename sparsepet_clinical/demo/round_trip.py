"""Each plugin's example, sent to a real node and collected from a stand-in PACS."""

import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from sparsepet_clinical.demo.pacs import StandInPacs
from sparsepet_clinical.dicom.scan import scan
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.network.settings import Limits
from sparsepet_clinical.network.store import StoreClient
from sparsepet_clinical.node.acceptance import accept
from sparsepet_clinical.node.config import NodeConfig
from sparsepet_clinical.node.config_template import write_config
from sparsepet_clinical.node.node import running_node
from sparsepet_clinical.node.states import Hold, JobState
from sparsepet_clinical.node.status import JobStatus, read_jobs
from sparsepet_clinical.node.web.config import PageConfig
from sparsepet_clinical.pipeline.match import match
from sparsepet_clinical.plugin.contract import Plugin, Progress
from sparsepet_clinical.plugin.discovery import discover
from sparsepet_clinical.qa.record import QaRecord, read_record
from sparsepet_clinical.staging import scratch_folder

_POLL_S = 0.1


@dataclass(frozen=True)
class Trip:
    """One study's job, and how many DICOM objects went in and came out."""

    folder: Path
    record: QaRecord
    n_sent: int
    n_received: int
    n_before_acceptance: int | None
    """How many had come out when the demo accepted the model, if there was one to accept."""


def run_demo(out: Path, plugin_name: str | None, full: bool, progress: Progress) -> Iterator[Trip]:
    """Leave each job's folder in `out`, what was sent in `out/sent` and what the PACS got in `out/pacs`."""
    installed = discover()
    chosen = [installed.named(name) for name in ([plugin_name] if plugin_name else installed.plugins)]
    plugins = [plugin for plugin in chosen if plugin.example]
    if not plugins:
        raise InputError("No plugin has an example to show. `plugins` lists what is installed.")
    with scratch_folder(out) as scratch, closing(StandInPacs(out / "pacs")) as pacs:
        node = scratch / "node"
        unattended = {"page": PageConfig(enabled=False), "limits": Limits(reserve_mb=0)}
        # A result is moved away once it is delivered, so it would be gone when commitment was asked for.
        config = NodeConfig(port=0, send_to=(pacs.address,), quiet_s=0.5, optional_wait_s=0, commitment=False)
        write_config(node, config.model_copy(update=unattended), installed)
        with running_node(node) as address:
            for plugin in plugins:
                study = scratch / "studies" / plugin.name
                files, primary_uid = _simulate(plugin, full, study, progress)
                pacs.received.clear()
                StoreClient("DEMO", address).send(files, progress)
                job, n_before = _await_delivery(node, plugin, primary_uid, progress), None
                if Hold.MODEL in job.held_for:
                    n_before = len(set(pacs.received))
                    accept(node, plugin.name, operator="demo", sha256=job.model)
                    job = _await_delivery(node, plugin, primary_uid, progress)
                made = Path(str(job.folder))
                _keep(study, out / "sent" / made.name)
                folder = _keep(made, out / made.name)
                yield Trip(folder, read_record(folder), len(files), len(set(pacs.received)), n_before)


def _simulate(plugin: Plugin, full: bool, folder: Path, progress: Progress) -> tuple[list[Path], str]:
    """The files to send and the primary series' UID. That series goes last, so that its job need not wait."""
    from sparsepet_clinical.demo.study import write_study  # It loads torch; the worker starts meanwhile.

    assert plugin.example is not None
    folder.mkdir(parents=True)
    write_study(folder, f"{plugin.name}{' full' * full}", plugin.example(full, progress), progress)
    matches = match(plugin, scan([folder], folder).series)
    if len(matches) != 1 or matches[0].blocked:
        cause = matches[0].blocked if len(matches) == 1 else f"{len(matches)} series suit its first role."
        raise InputError(f"The example of {plugin.name} does not make one job: {cause}")
    [one] = matches
    return [path for header in reversed(one.inputs.values()) for path in header.files], one.primary.series_uid


def _await_delivery(node: Path, plugin: Plugin, primary_uid: str, progress: Progress) -> JobStatus:
    """The job, once the PACS has all that the gate lets out. The node's time limit bounds the wait."""
    while True:
        for job in read_jobs(node):
            if job.plugin != plugin.name or job.inputs[0].series_uid != primary_uid:
                continue
            failures = [job.reason] * (job.state is JobState.FAILED) + [d.reason for d in job.deliveries if d.reason]
            if failures:
                raise InputError(f"The job of {plugin.name} failed: {failures[0]}")
            if job.folder and all(delivery.delivered for delivery in job.deliveries):
                return job
            if job.folder:
                progress("Node: Delivering", 0, 1)
            elif job.progress:
                progress(f"Node: {job.progress[0]}", *job.progress[1:])
        time.sleep(_POLL_S)


def _keep(folder: Path, target: Path) -> Path:
    """Move `folder` out of the scratch space, unless an earlier demo left the same job there."""
    target.parent.mkdir(exist_ok=True)
    return target if target.exists() else folder.rename(target)
