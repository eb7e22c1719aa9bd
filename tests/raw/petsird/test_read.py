import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import combinations

import numpy as np
import petsird
import pytest
from petsird.helpers import generator, get_detection_efficiency

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.raw.payload import Payload
from sparsepet_clinical.raw.petsird import blocks, stream
from sparsepet_clinical.raw.petsird.header import describe_petsird, is_petsird
from sparsepet_clinical.raw.petsird.read import read_petsird
from sparsepet_clinical.tomography.corrections.detector import with_detector_terms
from sparsepet_clinical.tomography.layout import parse_layout
from sparsepet_clinical.tomography.scanner import Scanner
from tests.support.petsird_files import bed_block, crystals_of, event_block, events, header, polygon, write_petsird

SCANNER = Scanner(name="Test scanner", n_rings=4, n_crystals=48, inner_radius_mm=50, ring_pitch_mm=5)
FULL = crystals_of(SCANNER, SCANNER.real_crystals)
PAIRS = np.random.default_rng(0).integers(4 * 48, size=(600, 2))
START = datetime(2024, 5, 6, 10, 30)


@pytest.fixture
def write(tmp_path):
    return lambda header, *blocks: Payload.whole(write_petsird(tmp_path / "scan.petsird", header, blocks))


def binned(geometry, ends, weights=1):
    """Pairs of flat (ring, crystal), looked up among the geometry's own lines."""
    n, pairs = geometry.scanner.n_crystals, geometry.ring_pairs
    table, sinogram = np.zeros((geometry.scanner.n_rings * n,) * 2), np.zeros(geometry.shape)
    np.add.at(table, tuple(np.transpose(ends)), weights)
    first, second = (
        rings[:, None, None] * n + crystals for rings, crystals in zip(pairs[1:], geometry.crystal_pairs(), strict=True)
    )
    np.add.at(sinogram, pairs.plane, (table + table.T)[first, second])
    return sinogram


def exam():
    made = petsird.ExamInformation(study_instance_uid="1.2.3", modality="PT")
    made.start_of_acquisition = petsird.DateTime.from_datetime(START.replace(tzinfo=UTC))
    made.patient = petsird.DICOMPatientInformation(patient_id="P 1", patients_sex="F", patients_weight=65.3)
    made.patient_orientation.patient_gantry_relationship_code_sequence.code_value = "102541007"
    made.patient_orientation.patient_orientation_modifier_code_sequence.code_value = "40199007"
    given = petsird.DICOMRadiopharmaceuticalInformation(radionuclide_total_dose=200)
    given.radionuclide_code_sequence.code_value = "35337001"
    made.radiopharmaceuticals = [given]
    return made


def test_the_geometry_gives_the_layout_and_the_events_their_bins(write):
    present = parse_layout("chessboard:1x1", SCANNER).present
    efficiencies = np.ones((96, 2), "f4")
    for dead in (None, 7):
        lists = {"detection_bin_efficiencies": [efficiencies.ravel().tolist()]} if dead else {}
        scan = read_petsird(
            write(header(crystals_of(SCANNER, present), n_energies=2, **lists), event_block(0, 9, PAIRS))
        )
        alive = efficiencies.any(axis=1)
        assert np.array_equal(np.flatnonzero(scan.layout.present), np.flatnonzero(present)[alive])
        assert (scan.layout.name == "chessboard:1x1") == (scan.norm is None) == (dead is None)
        ends = np.flatnonzero(present)[PAIRS // 2]
        assert np.array_equal(scan.prompts, binned(scan.geometry, ends, alive[PAIRS // 2].all(axis=1)))
        assert scan.crystal_counts.sum() == 2 * scan.prompts.sum() > 600
        efficiencies[7] = 0


@pytest.mark.parametrize(("chunk_bytes", "chunk_events"), [(1, 1), (13, 7)])
def test_other_events_and_blocks_are_stepped_over_across_chunks(write, monkeypatch, chunk_bytes, chunk_events):
    monkeypatch.setattr(stream, "CHUNK_BYTES", chunk_bytes)
    monkeypatch.setattr(blocks, "CHUNK_EVENTS", chunk_events)
    triple = petsird.TripleEvent(detection_bins=[150, 140, 3], tof_indices=[300, 1])
    others = {
        "single_events": [[petsird.SingleEvent(detection_bin=130, time_offset_in_time_block=2**32 - 1)] * 9],
        "triple_events": [[[[triple] * 9]]],
        "quadruple_events": [[[[[triple] * 2]]]],
    }
    kinds = [kind for kind in blocks._KINDS if kind not in ("Event", "BedMovement")]
    between = [getattr(petsird.TimeBlock, f"{k}TimeBlock")(getattr(petsird, f"{k}TimeBlock")()) for k in kinds]
    payload = write(header(FULL), event_block(0, 1, PAIRS[:99], **others), *between, event_block(1, 2, PAIRS[99:]))
    scan = read_petsird(payload)
    assert np.array_equal(scan.prompts, binned(scan.geometry, PAIRS))


def test_two_types_of_module_meet(write):
    halves = [crystals_of(SCANNER, SCANNER.real_crystals & (np.arange(4)[:, None] // 2 == half)) for half in (0, 1)]
    across = [petsird.CoincidenceEvent(detection_bins=[3, 30])]
    lists = [[events([(24, 0)])], [across, events([(25, 1)])]]
    scan = read_petsird(write(header(*halves), event_block(0, 1, prompt_events=lists)))
    assert np.array_equal(scan.prompts, binned(scan.geometry, [(24, 0), (96 + 3, 30), (96 + 25, 96 + 1)]))


def test_the_exam_the_times_and_the_bed(write):
    parts = [event_block(2000 + 1000 * n, 3000 + 1000 * n, part) for n, part in enumerate(np.split(PAIRS, 6))]
    payload = write(header(FULL, exam=exam()), bed_block(-120), *parts[:3], bed_block(-120.1), *parts[3:])
    described, whole = describe_petsird(payload), read_petsird(payload)
    assert is_petsird(payload)
    assert described.identity == {
        "PatientID": "P 1",
        "PatientSex": "F",
        "PatientWeight": "65.3",
        "StudyInstanceUID": "1.2.3",
    }
    info = described.info
    assert (info.position, info.start, info.radionuclide, info.injected_bq) == ("FFS", START, "Ga-68", 2e8)
    assert (info.injection, info.energy_window_kev, info.vendor) == (None, (425, 650), "PETSIRD")
    assert whole.info == replace(info, start=START + timedelta(seconds=2), duration_s=6, bed_mm=-120)
    early, late = read_petsird(payload, (0, 1.5)), read_petsird(payload, (1.5, 6))
    assert np.array_equal(early.prompts + late.prompts, whole.prompts)
    assert (early.info.duration_s, late.info.duration_s, late.info.start) == (2, 4, START + timedelta(seconds=4))
    with pytest.raises(InputError, match="not a part of the scan's 6 s"):
        read_petsird(payload, (3, 9))


def paired_header(silent):
    """12 sides of 3 modules, 2 energy bins, and random efficiencies. `silent` goes by sides and modules apart."""
    rng = np.random.default_rng(1)
    side, along = np.arange(36) % 12, np.arange(36) // 12
    apart, further = np.abs((side[:, None] - side + 6) % 12 - 6), np.abs(along[:, None] - along)
    groups = np.where(silent(apart, further), -1, rng.integers(5, size=(36, 36)))
    matrices = [petsird.ModulePairEfficiencies(values=rng.uniform(1, 2, (8, 8)).tolist(), sgid=n) for n in range(5)]
    return header(
        polygon(12, 30, 4, 4.2, [0], height_mm=4, depth_mm=4, z_mm=[0, 4.2, 8.4]),
        n_energies=2,
        calibration_factor=4,
        detection_bin_efficiencies=[rng.uniform(0.5, 1.5, 36 * 8).tolist()],
        module_pair_sgidlut=[[[row[: n + 1].tolist() for n, row in enumerate(groups)]]],
        module_pair_efficiencies_vectors=[[matrices]],
    )


def test_the_factors_are_the_librarys_efficiencies(write):
    made = paired_header(lambda apart, further: apart == 0)
    pairs = [(second, first) for first, second in combinations(range(36 * 8), 2)]
    scan = with_detector_terms(read_petsird(write(made, event_block(0, 1, [(0, 48)]))))
    theirs = [get_detection_efficiency(made.scanner, (0, 0), *map(petsird.DetectionBin, pair)) for pair in pairs]
    element = np.array(pairs) // 2
    first = np.flatnonzero(scan.crystal_counts)[0]
    ends = element // 48 * 48 + (element + (first - 24 if first > 11 else first)) % 48
    np.testing.assert_allclose(scan.factors / scan.norm.quantification, binned(scan.geometry, ends, theirs), 1e-5)


def test_randoms_are_fitted_only_where_modules_are_in_coincidence(write):
    made = paired_header(lambda apart, further: (apart < 4) | (further > 1))
    groups = made.scanner.detection_efficiencies.module_pair_sgidlut[0][0]
    pairs = [(b, a) for a, b in combinations(range(0, 36 * 8, 2), 2) if groups[b // 8][a // 8] >= 0]
    scan = read_petsird(write(made, event_block(0, 1, pairs, 3 * pairs)))
    assert (scan.geometry.n_bins, scan.geometry.segments) == (17, ((-1, 1),))
    np.testing.assert_allclose(scan.crystal_randoms**2, 3, 1e-3)


def test_randoms_show_which_lines_a_scanner_records_where_its_file_does_not_say(write):
    pairs = [(a, b) for a, b in combinations(range(192), 2) if b // 48 - a // 48 <= 2 and 14 <= (a - b) % 48 <= 34]
    scan = read_petsird(write(header(FULL), event_block(0, 1, pairs, pairs)))
    assert (scan.geometry.n_bins, scan.geometry.segments) == (21, ((-1, 1), (-2, -2), (2, 2)))
    assert np.array_equal(scan.prompts, binned(scan.geometry, pairs))
    np.testing.assert_allclose(scan.crystal_randoms, 1, 1e-3)


def test_a_line_on_a_missing_module_gets_a_typical_factor(write):
    made = paired_header(lambda apart, further: apart == 0)
    made.scanner.detection_efficiencies.detection_bin_efficiencies[0][96:104] = [0] * 8
    scan = read_petsird(write(made, event_block(0, 1, [(0, 48)])))
    factors = scan.norm.geometric(scan.geometry)
    assert np.count_nonzero(~scan.layout.present) == 4
    assert 1 < factors.min() < factors.max() < 2


def test_the_librarys_example_without_its_insert_is_read(write):
    small = replace(generator.mtype0_def, radius=100.0, num_crystals_per_module=(2, 4, 2), module_spacing_along_axis=16)
    made = petsird.Header(scanner=generator.get_scanner_info([small]))
    # It yields one list of bins again and again.
    pairs = [list(event.detection_bins) for event in generator.get_events(made, (0, 0), 300)]
    scan = read_petsird(write(made, event_block(0, 1, pairs)))
    assert scan.layout.present.sum() == 20 * 2 * 4 * 2
    assert scan.geometry.scanner.energy_resolution == pytest.approx(small.energy_resolution)
    assert scan.prompts.sum() > 100
    assert not scan.prompts[with_detector_terms(scan).factors == 0].any()


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ([header(polygon(4, 150, 70, 4, [0, 4]), name="Box 1")], "from the scanner 'Box 1', which is not cylindrical"),
        ([header(FULL), event_block(0, 1, [(192, 0)])], "a detector that its scanner lacks"),
        ([header(FULL), event_block(0, 1, PAIRS), bed_block(3), event_block(1, 2)], "bed that moves after 0.001 s"),
        ([header(FULL), event_block(5, 6, PAIRS), event_block(1, 2)], "out of order"),
        ([header(FULL), event_block(0, 1)], "no prompts"),
        ([header(FULL, detection_bin_efficiencies=[[1.0] * 5])], r"where its detectors need \(192,\)"),
        ([header(FULL, detection_bin_efficiencies=[[np.nan] * 192])], "negative, NaN"),
        ([header(FULL, module_pair_sgidlut=[[[[0]]]])], "does not fit its modules"),
        ([header()], "1 to 16 types"),
    ],
)
def test_what_cannot_be_read_is_refused(write, contents, message):
    with pytest.raises(InputError, match=message):
        read_petsird(write(*contents))


def test_another_version_and_a_missing_extra_say_what_to_do(write, monkeypatch):
    payload = write(header(FULL))
    payload.path.write_bytes(payload.path.read_bytes().replace(b"tofIdx", b"tofIdy"))
    with pytest.raises(InputError, match="another version of PETSIRD"):
        describe_petsird(payload)
    monkeypatch.setitem(sys.modules, "petsird", None)
    assert is_petsird(payload)
    with pytest.raises(InputError, match=r"pip install 'sparsepet-clinical\[petsird\]'"):
        describe_petsird(payload)


def test_describing_loads_no_compiler(write):
    code = """
import sys, pathlib
from sparsepet_clinical.raw.petsird.header import Payload, describe_petsird
assert "petsird" not in sys.modules
describe_petsird(Payload.whole(pathlib.Path(sys.argv[1])))
assert not {"numba", "torch", "scipy"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code, write(header(FULL)).path], check=True)


def test_a_cut_file_is_refused_and_a_fuzzed_one_is_read_or_refused(write):
    made = paired_header(lambda apart, further: apart == 0)
    made.exam = exam()
    payload = write(made, bed_block(1), event_block(0, 1, PAIRS, PAIRS))
    rng, clean = np.random.default_rng(2), np.fromfile(payload.path, np.uint8)
    first = len(petsird.PETSIRDReaderBase.schema)
    for n_bytes in [5, 100, *rng.integers(first, len(clean), 20), len(clean) - 1]:
        with pytest.raises(InputError, match="cut short"):
            read_petsird(replace(payload, n_bytes=int(n_bytes)))
    for _ in range(150):
        spoilt = clean.copy()
        spoilt[rng.integers(first, len(clean), 2)] = rng.choice([0, 1, 0x7F, 0x80, 0xFF, rng.integers(256)], 2)
        spoilt.tofile(payload.path)
        with suppress(InputError):
            scan = read_petsird(payload)
            assert scan.crystal_counts.sum() >= 2 * scan.prompts.sum() > 0
            assert np.isfinite(scan.norm.geometric(scan.geometry)).all()
