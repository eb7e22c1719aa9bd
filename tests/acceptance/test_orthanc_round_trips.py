"""Studies go through a real node between real peers: DCMTK's storescu and storescp, and Orthanc."""

import json
import signal
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import pytest
from pydicom import dcmread

from sparsepet_clinical.demo.study import write_study
from sparsepet_clinical.node.status import read_audit, read_jobs
from sparsepet_clinical.plugin.contract import no_progress
from sparsepet_clinical.plugin.discovery import find_plugin
from sparsepet_clinical.qa.record import read_record
from tests.support.certificates import Authority
from tests.support.cli import run
from tests.support.dicom_files import STORED, mr_slices, pet_slices, save
from tests.support.namespace import private_network
from tests.support.node import ServedNode, eventually
from tests.support.servers import dcmtk, orthanc, storescp

PORT, STOW_PORT = 11112, 11113
PASSWORD = "a password for this test"


@pytest.fixture(autouse=True)
def network():
    with private_network():
        yield


@contextmanager
def node_with(tmp_path, toml):
    node = ServedNode(tmp_path / "node", None)
    node.folder.mkdir(mode=0o700)
    (node.folder / "node.toml").write_text(
        f"quiet_s = 4\noptional_wait_s = 0\nretry_s = 0.5\npage.enabled = false\n{toml}"
    )
    try:
        node.start()
        yield node
    finally:
        node.stop(signal.SIGKILL)


def example_study(plugin, folder):
    folder.mkdir()
    example = find_plugin(plugin).example(False, no_progress)
    write_study(folder, plugin, {kind: data for kind, data in example.items() if kind not in ("fa", "md")}, no_progress)
    return sorted(folder.rglob("*.dcm"))


def settled_jobs(node, n_jobs):
    node.wait_for_jobs(n_jobs, timeout_s=900)
    eventually(lambda: all(one.commitment != "requested" for job in read_jobs(node.folder) for one in job.deliveries))
    return read_jobs(node.folder)


def by_uid(datasets):
    return {dataset.SOPInstanceUID: dataset for dataset in datasets}


def test_both_plugins_go_round_with_tls_query_retrieve_commitment_and_dicomweb(tmp_path):
    authority = Authority(tmp_path / "tls")
    ours, theirs = authority.issue("node"), authority.issue("peer")
    (tmp_path / "password").touch(mode=0o600)
    (tmp_path / "password").write_text(PASSWORD)
    node_as_web_server = {
        "Url": f"https://127.0.0.1:{STOW_PORT}/dicom-web/",
        "Username": "ORTHANC",
        "Password": PASSWORD,
        "CertificateFile": str(theirs.certificate),
        "CertificateKeyFile": str(theirs.key),
        "CertificateKeyPassword": "",
    }
    web_client = {"DicomWeb": {"Servers": {"node": node_as_web_server}}, "HttpsCACertificates": str(authority.ca)}
    with (
        orthanc(tmp_path / "pacs", tls=theirs, **web_client) as pacs,
        orthanc(tmp_path / "web") as web_archive,
        storescp(tmp_path / "workstation", tls=theirs) as workstation,
        node_with(
            tmp_path,
            f"""
            allow = ["SCANNER@127.0.0.1"]
            send_to = ["tls://{pacs.address}", "tls://{workstation.address}", "{web_archive.dicomweb_url}"]
            fetch_from = ["tls://{pacs.address}"]
            require_tls = true
            tls = {{ certificate = '{ours.certificate}', key = '{ours.key}', ca = '{ours.ca}' }}
            stow = {{ port = {STOW_PORT}, password_file = '../password' }}
            """,
        ) as node,
    ):
        pacs.know("SPARSEPET", PORT, tls=True)
        raw, images = (example_study(name, tmp_path / name) for name in ("sparse-sinogram", "low-dose"))
        pet = [path for path in images if path.parent.name == "pet"]
        scanner = ("storescu", "-aet", "SCANNER", "-R", "127.0.0.1", PORT)
        assert dcmtk(*scanner, *raw, check=False).returncode, "it came in without TLS"

        # Orthanc sends the raw data by STOW-RS. DCMTK sends the PET, and the node has to fetch its T1.
        pacs.rest("/dicom-web/servers/node/stow", {"Resources": pacs.upload(raw)})
        pacs.upload(images)
        dcmtk(*scanner, *pet, tls=theirs)
        sinogram, low_dose = settled_jobs(node, 2)
        assert [(job.plugin, job.held_for) for job in (sinogram, low_dose)] == [
            ("sparse-sinogram", ["model"]),
            ("low-dose", ["model"]),
        ]
        assert [one.role for one in low_dose.inputs] == ["pet", "t1"]
        series = [one for job in (sinogram, low_dose) for one in read_record(Path(job.folder)).series]
        before_acceptance = {dcmread(path).SeriesInstanceUID for path in workstation.files()}
        assert before_acceptance == {one.series_uid for one in series if not one.from_model}

        # Each comes again from the other peer, which changes nothing.
        dcmtk(*scanner, *raw, tls=theirs)
        pacs.rest("/modalities/SPARSEPET/store", pacs.upload(pet))
        for job in (sinogram, low_dose):
            assert run("accept", node.folder, job.plugin).exit_code == 0
        jobs = settled_jobs(node, 2)
        assert [(job.state, job.n_attempts) for job in jobs] == [("done", 1)] * 2

        archives = [by_uid(one) for one in (pacs.datasets(), web_archive.datasets(), map(dcmread, workstation.files()))]
        for job, source in zip(jobs, (dcmread(raw[0]), dcmread(pet[0])), strict=True):
            made = by_uid(map(dcmread, Path(job.folder).glob("*/*.dcm")))
            assert all({key: archive[key] for key in made} == made for archive in archives)
            commitments = {one.destination: one.commitment for one in job.deliveries}
            assert commitments[f"tls://{pacs.address}"] == "committed"
            assert commitments[f"tls://{workstation.address}"] == "not offered"

            query = {"Level": "Study", "Query": {"StudyInstanceUID": source.StudyInstanceUID}, "Expand": True}
            [study] = pacs.rest("/tools/find", query)
            assert study["PatientMainDicomTags"]["PatientID"] == source.PatientID
            filed = {one["MainDicomTags"]["SOPInstanceUID"] for one in pacs.rest(f"/studies/{study['ID']}/instances")}
            assert filed >= {source.SOPInstanceUID, *made}
            assert {one.Modality for one in made.values()} >= {"PT", "SR"}
            assert any("Secondary Capture" in one.SOPClassUID.name for one in made.values())

        findings = json.loads(run("doctor", node.folder, "--json", "--deep").stdout)
        assert [one["level"] for one in findings if one["subject"].startswith(("peer", "model", "spool"))] == ["ok"] * 6
    trail = {(entry.actor, entry.action) for entry in read_audit(node.folder)}
    assert trail >= {
        ("SCANNER@127.0.0.1", "receiving"),
        ("ORTHANC@127.0.0.1", "receiving"),
        (f"tls://{pacs.address}", "fetched"),
        (web_archive.dicomweb_url, "delivered"),
    }


@pytest.mark.usefixtures("toy_site")
def test_patients_who_share_a_study_uid_never_mix(tmp_path):
    """One's T1 is sent, one's has to be fetched from among the others', and one has none and must borrow none."""
    files, gains = {}, {"SENT": 1, "FETCHED": 2, "WITHOUT": 3}
    for patient, gain in gains.items():
        identity = {"PatientID": patient, "PatientName": f"{patient}^Test"}
        files[patient, "pet"] = save(
            pet_slices(STORED * gain, NumberOfSlices=6, **identity), tmp_path / patient / "pet"
        )
        if patient != "WITHOUT":
            files[patient, "t1"] = save(mr_slices(SeriesDescription="t1_mprage", **identity), tmp_path / patient / "t1")
    owners = {dcmread(paths[0]).SeriesInstanceUID: key for key, paths in files.items()}
    assert len({dcmread(paths[0]).StudyInstanceUID for paths in files.values()}) == 1

    with (
        orthanc(tmp_path / "pacs") as pacs,
        node_with(tmp_path, f'send_to = ["{pacs.address}"]\nfetch_from = ["{pacs.address}"]') as node,
    ):
        pacs.know("SPARSEPET", PORT)
        pacs.upload(chain(*files.values()))
        sent = [files[key] for key in (("SENT", "t1"), *((patient, "pet") for patient in gains))]
        dcmtk("storescu", "-R", "127.0.0.1", PORT, *chain(*zip(*sent, strict=True)))
        jobs = settled_jobs(node, 3)
        archived = pacs.datasets()

    assert sorted([owners[one.series_uid] for one in job.inputs] for job in jobs) == [
        [("FETCHED", "pet"), ("FETCHED", "t1")],
        [("SENT", "pet"), ("SENT", "t1")],
        [("WITHOUT", "pet")],
    ]
    for patient, gain in gains.items():
        theirs = [one for one in archived if one.PatientID == patient and one.SeriesInstanceUID not in owners]
        assert {str(one.PatientName) for one in theirs} == {f"{patient}^Test"}
        results = [one for one in theirs if "Scaled" in one.SeriesDescription]
        total = sum(one.pixel_array.sum() * float(one.RescaleSlope) for one in results)
        assert total == pytest.approx(gain * STORED.sum(), rel=1e-3)
        for other in (series for series, (owner, _) in owners.items() if owner != patient):
            assert not any(other in str(one) for one in theirs)
