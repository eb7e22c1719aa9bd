"""Through the commands, on a simulated site whose raw data is flipped, turned and shifted."""

import numpy as np
import pytest

from sparsepet_clinical import api
from tests.support import stir_phantoms
from tests.support.cli import error_of, run
from tests.support.commissioning import (
    ASSAY,
    DIMENSIONS,
    WAIVER,
    Site,
    as_options,
    info_at,
    write_asymmetric,
    write_raw,
    write_stir_study,
)
from tests.support.dicom_files import only_series

SITE = Site()


def processed(study, record):
    result = run(
        "process",
        study,
        "--out",
        study.parent / f"out-{study.name}",
        "--set",
        f"calibration={record}",
        "--set",
        "restore=none",
    )
    assert result.exit_code == 0, result.output
    [folder] = (study.parent / f"out-{study.name}").glob("*/image")
    header = only_series(folder)
    return header, api.read_volume(header)


def in_raw_axes(volume, info):
    places = api.positions_mm(volume, np.moveaxis(np.indices(volume.values.shape), 0, -1))
    return SITE.to_raw(*np.moveaxis(places, -1, 0), info)


def test_a_commissioned_site_gives_other_phantoms_their_activity_and_place(tmp_path, peers):
    phantoms, record = tmp_path / "phantoms", tmp_path / "site.json"
    write_raw(phantoms / "b", stir_phantoms.stir_scan("calibration", info=info_at()))
    write_asymmetric(phantoms / "a", SITE, info_at(30, bed_mm=150))
    result = run("calibrate", phantoms, "--out", record, *as_options(ASSAY | DIMENSIONS | WAIVER))
    assert result.exit_code == 0, result.output
    assert "12 kBq/ml" in result.stdout
    assert (tmp_path / "site.png").read_bytes().startswith(b"\x89PNG")
    assert not any(word in record.read_text() for word in ("Phantom^", "Test", '"P1"', tmp_path.name))
    found = api.read_calibration(record).orientation
    assert (found.flips, found.travel, found.axial_origin) == ((True, False, True), 1, "table")
    assert np.radians(abs(found.rotation_deg - SITE.rotation_deg)) * 300 < 2
    assert np.linalg.norm(np.subtract(found.offset_mm, SITE.offset_mm)) < 2
    assert "exists" in error_of("calibrate", phantoms, "--out", record)

    cases = [
        ("cylinder", "full", info_at(20, "HFS", 0.0, duration_s=300.0)),
        ("cylinder", "chessboard:1x1", info_at(10, "HFP", 40.0)),
        ("nema", "full", info_at(40, "FFS", -200.0)),
        ("nema", "chessboard:1x1", info_at(5, "FFP", 75.0)),
    ]
    for number, (name, layout, info) in enumerate(cases):
        header, volume = processed(write_stir_study(tmp_path / f"study{number}", name, SITE, info, layout), record)
        assert volume.units is api.Units.BQ_PER_ML
        assert not header.unverified
        assert header.frame_of_reference_uid == "1.2.826.0.1.2"
        assert (np.sign(volume.affine[:3, :3]) == np.eye(3)).all()
        x, y, z = in_raw_axes(volume, info)
        true = stir_phantoms.BQ_PER_ML[name] * 0.5 ** ((info.start - stir_phantoms.START).seconds / info.half_life_s)
        level = volume.values[stir_phantoms.background(name, z, y, x)].mean()
        assert level == pytest.approx(true, rel=0.03)
        if name == "nema":
            sphere = np.array([57.2 / 2, -57.2 * np.sqrt(3) / 2, 0])
            places = np.stack([x, y, z], axis=-1)
            near = np.linalg.norm(places - sphere, axis=-1) < 28
            centre = np.average(places[near], axis=0, weights=(volume.values[near] - 2 * level).clip(min=0))
            assert np.linalg.norm(centre - sphere) < 2
