import shutil
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest

from sparsepet_clinical.dicom.header import SeriesKind
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.pipeline.gather import gather
from sparsepet_clinical.pipeline.load_raw import raw_source, with_files
from sparsepet_clinical.pipeline.match import match
from sparsepet_clinical.pipeline.sparsify import sparsify
from sparsepet_clinical.plugin.contract import no_progress
from sparsepet_clinical.raw.raw_set import open_raw_set
from sparsepet_clinical.raw.read import decode
from sparsepet_clinical.raw.sparsify import Thinning
from sparsepet_clinical.tomography.scanner import Scanner
from tests.support import mmr, petsird_files, rdf
from tests.support.dicom_files import save
from tests.support.vendor_objects import at, wrap_siemens
from tests.support.whole_body import STACK, map_slices

EVENTS = mmr.random_addresses(1000, np.random.default_rng(0))


def beds_in(folder, scratch):
    """Each bed's header and scan, earliest first."""
    beds = [one for one in gather([folder], scratch).series if one.kind is SeriesKind.RAW_EMISSION]
    beds.sort(key=lambda one: one.acquired or 0)
    return [(one, with_files(one, scratch, no_progress, lambda files: decode(open_raw_set(files)))) for one in beds]


@pytest.mark.parametrize("form", ["dicom", "bf", "ptd"])
def test_the_parts_of_a_wrapped_list_keep_its_patient_clock_norm_and_map(tmp_path, form):
    source, local = tmp_path / "export", mmr.INFO.start + timedelta(hours=2)
    wrap_siemens(mmr.write_list(tmp_path / "a.l", EVENTS, EVENTS[:99]), source / "list.dcm", form, **at(local))
    wrap_siemens(mmr.write_norm(tmp_path / "a.n"), source / "norm.dcm", form)
    save(map_slices(PatientID="P1", StudyInstanceUID="1.2.826.0.1.1"), source / "map")
    n_read, *n_events = sparsify(source, tmp_path / "low", Thinning(window_s=(0, 4)), rest=tmp_path / "rest")
    assert n_read == sum(n_events) == 1099
    for name, start_s, duration_s in (("low", 0, 4), ("rest", 4, 6)):
        [(header, scan)] = beds_in(tmp_path / name, tmp_path)
        assert (header.patient.id, header.frame_of_reference_uid) == ("P1", "1.2.826.0.1.2")
        assert (raw_source(header).identity.PatientWeight, header.needs) == (70, (SeriesKind.ATTENUATION_MAP,))
        times = {"start": local + timedelta(seconds=start_s), "injection": local - timedelta(hours=1), "in_utc": False}
        assert scan.info == replace(mmr.INFO, duration_s=duration_s, serial_number="51010", **times)
        assert scan.norm.quantification == 2e7
        assert SeriesKind.ATTENUATION_MAP in [one.kind for one in gather([tmp_path / name], tmp_path).series]


def test_a_packed_part_can_be_thinned_again_from_a_zip(tmp_path):
    source = wrap_siemens(mmr.write_list(tmp_path / "a.l", EVENTS), tmp_path / "list.dcm")
    sparsify(source, tmp_path / "half", Thinning(keep_fraction=0.5))
    shutil.make_archive(tmp_path / "half", "zip", tmp_path / "half")
    _, n_events = sparsify(tmp_path / "half.zip", tmp_path / "quarter", Thinning(keep_fraction=0.5))
    [(header, scan)] = beds_in(tmp_path / "quarter", tmp_path)
    assert (header.patient.id, scan.info.kept_fraction) == ("P1", 0.25)
    assert n_events == pytest.approx(250, abs=45)


def test_a_siemens_sinograms_part_keeps_its_singles_and_its_share_of_the_randoms(tmp_path):
    mmr.write_sinogram(tmp_path / "scan" / "a.s", EVENTS, EVENTS[:300], bucket_hz=16_000)
    mmr.write_norm(tmp_path / "scan" / "a.n")
    sparsify(tmp_path / "scan", tmp_path / "low", Thinning(keep_fraction=0.25))
    [(_, low)] = beds_in(tmp_path / "low", tmp_path)
    values, geometry = low.crystal_randoms, low.geometry
    assert (values.T @ (geometry.plane_of_rings >= 0) @ values)[geometry.crystal_pairs()].sum() == pytest.approx(
        75, 1e-3
    )
    assert low.singles_hz.sum() == pytest.approx(224 * 16_000)
    assert (low.info, low.norm.quantification) == (replace(mmr.INFO, kept_fraction=0.25), 2e7)


def test_every_bed_is_split_and_the_parts_stay_two_scans(tmp_path):
    geometry, source = rdf.ge_geometry(), tmp_path / "scan"
    source.mkdir()
    for n in range(3):
        info = replace(rdf.INFO, start=rdf.INFO.start + timedelta(seconds=20 * n), bed_mm=15.0 * n)
        rdf.write_sinogram(source / f"SINO000{n}", geometry, np.full(geometry.shape, 10 + n), info=info)
    sparsify(source, tmp_path / "pair" / "low", Thinning(keep_fraction=0.5), rest=tmp_path / "pair" / "rest")
    low, rest = (beds_in(tmp_path / "pair" / name, tmp_path) for name in ("low", "rest"))
    for n, ((header, one), (_, other)) in enumerate(zip(low, rest, strict=True)):
        assert (one.prompts + other.prompts == 10 + n).all()
        assert (header.bed_mm, header.n_beds, header.scan_key) == (15 * n, 3, low[0][0].scan_key)
    assert len({one.scan_key for one in gather([tmp_path / "pair"], tmp_path).series}) == 2
    with pytest.raises(InputError, match="holds 2 scans"):
        sparsify(tmp_path / "pair", tmp_path / "again", Thinning(keep_fraction=0.5))
    shutil.rmtree(tmp_path / "pair" / "low" / "bed2")
    with pytest.raises(InputError, match="only 2 of its 3 bed positions"):
        sparsify(tmp_path / "pair" / "low", tmp_path / "again", Thinning(keep_fraction=0.5))


def test_the_parts_of_a_petsird_list_keep_its_efficiencies_and_still_take_a_map(tmp_path):
    scanner = Scanner(name="Test scanner", n_rings=4, n_crystals=48, inner_radius_mm=50, ring_pitch_mm=5)
    rng, crystals = np.random.default_rng(0), petsird_files.crystals_of(scanner, scanner.real_crystals)
    header = petsird_files.header(
        crystals, calibration_factor=0.25, detection_bin_efficiencies=[rng.uniform(0.5, 1, 192).tolist()]
    )
    blocks = [petsird_files.event_block(ms, ms + 1000, *rng.integers(192, size=(2, 600, 2))) for ms in (0, 1000, 2000)]
    source = petsird_files.write_petsird(tmp_path / "scan.petsird", header, blocks)
    n_read, *n_events = sparsify(source, tmp_path / "low", Thinning(window_s=(0, 1)), rest=tmp_path / "rest")
    [(_, whole)] = beds_in(source, tmp_path)
    assert n_read == sum(n_events) == whole.prompts.sum()
    for name, duration_s in (("low", 1), ("rest", 2)):
        [(header, part)] = beds_in(tmp_path / name, tmp_path)
        assert (part.info.vendor, part.info.duration_s, part.corrections) == ("PETSIRD", duration_s, ("NORM", "RAN"))
        assert header.needs == (SeriesKind.ATTENUATION_MAP,)
        assert part.quantification == whole.quantification == 4


def test_the_beds_of_a_bare_part_still_meet_their_dicom_map(tmp_path):
    geometry, source = rdf.ge_geometry(), tmp_path / "scan"
    save(map_slices(), source / "map")
    for n in range(2):
        info = replace(rdf.INFO, start=rdf.INFO.start + timedelta(seconds=20 * n), bed_mm=15.0 * n)
        rdf.write_sinogram(source / f"SINO000{n}", geometry, np.full(geometry.shape, 10), info=info)
    sparsify(source, tmp_path / "low", Thinning(keep_fraction=0.5))
    for folder in (source, tmp_path / "low"):
        [job] = match(STACK, gather([folder], tmp_path).series)
        assert set(job.inputs) == {"emission", "emission.2", "mu-map"}


def test_another_studys_map_is_not_copied_into_a_part(tmp_path):
    wrap_siemens(mmr.write_list(tmp_path / "a.l", EVENTS), tmp_path / "export/list.dcm")
    save(map_slices(PatientID="P2", StudyInstanceUID="1.2.3"), tmp_path / "export/map")
    sparsify(tmp_path / "export", tmp_path / "low", Thinning(keep_fraction=0.5))
    assert [one.patient.id for one in gather([tmp_path / "low"], tmp_path).series] == ["P1"]
