from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import pytest
from pydicom import uid

from sparsepet_clinical import api
from sparsepet_clinical.dicom import instance
from sparsepet_clinical.network.failure import RefusedError
from sparsepet_clinical.node.listener import listening
from sparsepet_clinical.pipeline.gather import gather
from sparsepet_clinical.pipeline.load import load_input
from sparsepet_clinical.plugin import no_progress
from sparsepet_clinical.tomography.corrections.detector import with_detector_terms
from tests.support import mmr, rdf
from tests.support.cli import run
from tests.support.scans import mmr_list
from tests.support.vendor_objects import GE_NORM, at, wrap_ge, wrap_siemens


def headers_of(bench):
    bench.after(0)
    bench.after(1000)
    return [bench.spool.load_header(text) for [text] in bench.ledger.rows("SELECT header FROM series ORDER BY id")]


def sent(bench, path):
    with listening(bench.spool, "SPARSEPET", 0, ()) as ports:
        assert run("send", path, f"SPARSEPET@127.0.0.1:{ports.port}").exit_code == 0
    return headers_of(bench)


@pytest.mark.parametrize(
    ("form", "route"),
    [
        *((form, "disk") for form in ("dicom", "bf", "ptd")),
        ("dicom", "node"),
        *((form, "packed") for form in ("bf", "ptd", "interfile")),
    ],
)
def test_the_real_list_and_norm_give_the_published_values_in_every_container(bench, test_data, tmp_path, form, route):
    source = bare = mmr_list(test_data, tmp_path / "bare")
    if form != "interfile":
        source = tmp_path / "export"
        for name in ("scan", "norm.n"):
            wrap_siemens(bare / f"{name}.hdr", source / f"{name}.dcm", form, uid.ImplicitVRLittleEndian)
    if route == "packed":
        api.pack(source, source := tmp_path / "packed", patient_id="P1")
    series = gather([source], tmp_path).series if route == "disk" else sent(bench, source)
    loaded = {one.kind: load_input(one, tmp_path, no_progress).data for one in series}

    scan = loaded["raw-emission"]
    if route != "packed":
        scan = with_detector_terms(replace(scan, norm=loaded["norm"]), overwrite=True)
    by_segment = [scan.prompts[planes].sum() for planes in scan.geometry.segment_planes]
    assert by_segment == [29119, 28054, 28007, 25486, 25268, 21075, 21009, 14358, 14136, 6169, 6200]
    assert scan.crystal_counts.sum() == 2 * (218_881 + 35_320)
    assert (scan.info.start, scan.info.injected_bq) == (datetime(2017, 3, 27, 17, 0, 35), 4.65e7)
    assert scan.factors.sum(dtype=float) == pytest.approx(367_676_109, rel=1e-6)
    assert scan.factors[[63, 300, 63], [10, 200, 0], [150, 250, 172]] == pytest.approx([5.476613, 6.413349, 0], 1e-6)


def ge_study(folder):
    geometry = rdf.ge_geometry()
    rdf.write_norm(folder / "rdf", geometry, np.ones((4, 32)))
    files = [wrap_ge(folder / "rdf", folder / "norm.dcm", GE_NORM, "defined")]
    for bed in range(2):
        info = replace(rdf.INFO, bed_mm=15.0 * bed, start=rdf.INFO.start + timedelta(seconds=12 * bed))
        rdf.write_sinogram(folder / "rdf", geometry, np.ones(geometry.shape), info=info)
        files.append(wrap_ge(folder / "rdf", folder / f"{bed}.dcm", nesting="undefined", **at(info.start)))
    return files


def test_beds_and_a_norm_under_one_series_uid_are_catalogued_apart(bench, tmp_path):
    bench.receive(ge_study(tmp_path) * 2)
    expected = [("norm", None, None), ("raw-emission", 0, None), ("raw-emission", 15, None)]
    assert [(one.kind, one.bed_mm, one.problem) for one in headers_of(bench)] == expected
    assert bench.work() == ["held", "held"]  # Their orientation is unverified.
    bench.lose_ledger()
    bench.restart()
    assert sorted((one.kind, one.bed_mm or 0) for one in headers_of(bench)) == [(k, mm or 0) for k, mm, _ in expected]


def test_an_object_that_an_earlier_release_filed_with_its_series_can_be_sent_again(bench, tmp_path, monkeypatch):
    [norm, *_] = ge_study(tmp_path)
    with monkeypatch.context() as earlier:
        earlier.setattr(instance, "vendor_of", lambda elements: None)
        bench.receive([norm])
        assert [one.kind for one in headers_of(bench)] == ["other"]
    bench.receive([norm])
    assert [one.kind for one in headers_of(bench)] == ["norm"]


def test_a_stub_is_refused_in_words_that_fit_the_response(bench, tmp_path):
    header = mmr.write_list(tmp_path / "list.l", mmr.random_addresses(9, np.random.default_rng(0)))
    for stub in (wrap_siemens(header, tmp_path / "a.dcm", "bf"), wrap_ge(None, tmp_path / "b.dcm")):
        with pytest.raises(RefusedError, match=r"^it is a stub.*pack`$") as refusal:
            bench.receive([stub])
        assert len(str(refusal.value)) <= 64
    assert not bench.spool.digests()
