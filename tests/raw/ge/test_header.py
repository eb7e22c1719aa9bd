import subprocess
import sys
from contextlib import suppress
from dataclasses import replace

import h5py
import numpy as np
import pytest

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.raw.ge.header import RdfKind, describe_rdf, is_rdf
from sparsepet_clinical.raw.ge.norm import read_rdf_norm
from sparsepet_clinical.raw.ge.read import read_rdf
from sparsepet_clinical.raw.payload import Payload
from sparsepet_clinical.tomography.geometry import GEOMETRIES
from sparsepet_clinical.tomography.scan_info import PatientPosition
from sparsepet_clinical.tomography.scanner import SIGNA
from tests.support import rdf

TINY = rdf.ge_geometry(2, 8, 5)
COUNTS, SINGLES = np.ones(TINY.shape), np.full((2, 8), 1000)
VIEW = "SegmentData/Segment2/3D_TOF_Sinogram/view"
WRITERS = {
    RdfKind.LIST: lambda path: rdf.write_list(path, TINY, COUNTS, singles=SINGLES),
    RdfKind.SINOGRAM: lambda path: rdf.write_sinogram(path, TINY, COUNTS, singles=SINGLES, n_tof=3),
    RdfKind.NORM: lambda path: rdf.write_norm(path, TINY, SINGLES / 1000),
    RdfKind.GEOMETRIC: lambda path: rdf.write_norm(path, TINY),
}


def edited(path, changes):
    """None deletes a dataset, and a function is given the file and the name."""
    with h5py.File(path, "r+") as file:
        for name, value in changes.items():
            file.pop(name, None)
            if callable(value):
                value(file, name)
            elif value is not None:
                file[name] = value
    return Payload.whole(path)


@pytest.mark.parametrize("kind", RdfKind)
def test_each_kind_is_told_from_the_others(tmp_path, kind):
    payload = Payload.whole(WRITERS[kind](tmp_path / "rdf"))
    header = describe_rdf(payload)
    assert is_rdf(payload)
    assert (header.kind, header.geometry) == (kind, TINY)


@pytest.mark.parametrize("position", PatientPosition)
def test_the_scan_is_described(tmp_path, position):
    info = replace(rdf.INFO, position=position, bed_mm=-412.3, duration_s=61.5)
    path = rdf.write_sinogram(tmp_path / "rdf", TINY, COUNTS, info=info, scan_start=info.start.replace(minute=0))
    payload = edited(path, {"HeaderData/ExamData/radionuclideName": np.array(b"18F\0left over", "S37")})
    assert describe_rdf(payload).info == replace(info, vendor="GE", in_utc=True)


def test_built_in_scanners_are_known_but_the_header_has_the_last_word(tmp_path):
    def geometry(name, **changes):
        path = rdf.write_list(tmp_path / "list", GEOMETRIES[name], records=rdf.time_records(0))
        changes = {f"HeaderData/SystemGeometry/{key}": value for key, value in changes.items()}
        return describe_rdf(edited(path, changes | {"HeaderData/Sorter/dimension1Size": 1981})).geometry

    assert geometry("demo") == GEOMETRIES["demo"]
    assert geometry("signa", detectorAxialSize=250.4) == GEOMETRIES["signa"]
    assert geometry("signa", transaxial_crystal_0_offset=5.23).scanner == replace(SIGNA, view_offset_deg=5.23)
    assert geometry("signa", effectiveRingDiameter=630).scanner.radius_mm == pytest.approx(315)


def test_describing_loads_no_compiler_and_other_files_no_hdf5(tmp_path):
    code = f"""
import sys, pathlib
from sparsepet_clinical.raw.ge.header import Payload, describe_rdf, is_rdf
assert not is_rdf(Payload.whole(pathlib.Path({__file__!r}))) and "h5py" not in sys.modules
describe_rdf(Payload.whole(pathlib.Path(sys.argv[1])))
assert not {{"numba", "torch", "scipy"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code, WRITERS[RdfKind.LIST](tmp_path / "list")], check=True)


def declared(shape, **options):
    return lambda file, name: file.create_dataset(name, shape, "u1", **options)


@pytest.mark.parametrize(
    ("kind", "name", "value", "message"),
    [
        ("LIST", "HeaderData/ListHeader/isListCompressed", 1, "own compression. Decompress it on the scanner"),
        ("SINOGRAM", "HeaderData/Sorter/Segment2/compDataSegSize", 77, "own compression.*rdfDecomp"),
        ("LIST", "HeaderData/RDFConfiguration/fileVersion/majorVersion", 10, "is RDF 10. Only RDF 9"),
        ("LIST", "HeaderData/AcqParameters/LandmarkParameters/patientPosition", 2, "only supine and prone"),
        ("SINOGRAM", "HeaderData/SystemGeometry/axialModulesPerSystem", 2**31, "4294967296 rings"),
        ("SINOGRAM", "HeaderData/SystemGeometry/effectiveRingDiameter", 0.0, "no scanner has"),
        ("SINOGRAM", "HeaderData/Sorter/dimension2Size", 2**31 + 1, "past the limit"),
        ("SINOGRAM", "HeaderData/AcqStats/frameDuration", 0, "lasts 0 s"),
        ("LIST", "HeaderData/SinglesHeader/numValidSamples", 2**32 - 1, "not one a second"),
        ("LIST", "Singles/CrystalSingles/sample3", None, "lacks Singles/CrystalSingles/sample3"),
        ("LIST", "ListData/listData", declared((2**50,), chunks=(1024,), fillvalue=5), "does not hold all"),
        ("SINOGRAM", f"{VIEW}2", None, "lacks .*view2"),
        ("SINOGRAM", f"{VIEW}5", np.ones((3, 3, 5), "u1"), "more than the 4 views"),
        ("SINOGRAM", f"{VIEW}2", np.ones((5, 3, 3), "u1"), r"implies \(3, any, 5\)"),
        ("SINOGRAM", f"{VIEW}2", np.full((3, 3, 5), -1), "negative"),
        ("SINOGRAM", f"{VIEW}2", declared((3, 3, 5)), "does not hold all"),
        ("SINOGRAM", f"{VIEW}2", declared((3, 10**8, 5), chunks=(3, 10**8, 5)), "chunks past the limit"),
    ],
)
def test_what_cannot_be_read_is_refused(tmp_path, kind, name, value, message):
    with pytest.raises(InputError, match=message):
        read_rdf(edited(WRITERS[RdfKind[kind]](tmp_path / "rdf"), {name: value}))


def test_other_files_are_no_rdf_and_a_cut_one_says_so(tmp_path):
    path = WRITERS[RdfKind.LIST](tmp_path / "list")
    cut = Payload(path, 0, path.stat().st_size - 100)
    assert is_rdf(cut)
    with pytest.raises(InputError, match="cut short"):
        describe_rdf(cut)
    with pytest.raises(InputError, match="RDF 8 or older"):
        describe_rdf(Payload(path, 1, 5000))
    assert not is_rdf(edited(path, {"HeaderData": None}))


@pytest.mark.parametrize("how", ["link", "group link", "soft link", "storage", "virtual"])
def test_a_file_cannot_name_another(tmp_path, how):
    other, name = WRITERS[RdfKind.LIST](tmp_path / "other"), "ListData/listData"
    with h5py.File(other) as file:
        offset, size = file[name].id.get_offset(), file[name].size
    layout = h5py.VirtualLayout((size,), "u1")
    layout[:] = h5py.VirtualSource(other, name, (size,))
    changes = {
        "link": {name: h5py.ExternalLink(other, name)},
        "group link": {"ListData": h5py.ExternalLink(other, "ListData")},
        "soft link": {"out": h5py.ExternalLink(other, "/"), name: h5py.SoftLink(f"/out/{name}")},
        "storage": {name: declared((size,), external=[(other, offset, size)])},
        "virtual": {name: lambda file, name: file.create_virtual_dataset(name, layout)},
    }
    payload = edited(WRITERS[RdfKind.LIST](tmp_path / "list"), changes[how])
    with h5py.File(payload.path) as file:
        assert file[name][0] == 1
    with pytest.raises(InputError, match="must hold its own data"):
        describe_rdf(payload)


@pytest.mark.parametrize("kind", [RdfKind.LIST, RdfKind.SINOGRAM, RdfKind.NORM])
def test_any_value_in_any_dataset_is_read_or_refused(tmp_path, kind):
    rng, path, names = np.random.default_rng(0), WRITERS[kind](tmp_path / "rdf"), []
    clean = path.read_bytes()
    with h5py.File(path) as file:
        file.visit(names.append)
    values = [None, 0, -1, 3, 2**63 - 1, 2**64 - 1, np.nan, 1e300, 1e-300, "text", np.bytes_(b"\xff\n"), [], [[1, 2]]]
    values += [h5py.Empty("u4"), h5py.Group.create_group, np.dtype("u4"), np.zeros(1, "u1,f4")]
    for name in names:
        path.write_bytes(clean)
        payload = edited(path, {name: values[rng.integers(len(values))]})
        with suppress(InputError):
            result = read_rdf_norm(payload) if kind is RdfKind.NORM else read_rdf(payload)
            arrays = [value for value in vars(result).values() if isinstance(value, np.ndarray)]
            assert all(np.isfinite(array).all() and array.min() >= 0 for array in arrays)
            assert kind is RdfKind.NORM or result.prompts.sum() == COUNTS.sum()
