"""The match alone, on images that were sampled and not reconstructed."""

from dataclasses import replace
from datetime import date
from types import SimpleNamespace

import numpy as np
import pytest

from sparsepet_clinical import api
from sparsepet_clinical.calibration.asymmetric import match_console, orientation_from
from sparsepet_clinical.dicom.header import SeriesHeader, SeriesKind
from sparsepet_clinical.plugin.contract import no_progress
from tests.support.commissioning import INSERTS, Site, body, console_image, info_at, write_console
from tests.support.dicom_files import only_series
from tests.support.stir_phantoms import GEOMETRY

GRID = api.ImageGrid(72, 4.0, 19, 5.0)


def console(folder, site, info, landmark_mm=0.0, inserts=INSERTS, n_slices=19):
    write_console(folder, console_image(site, info, landmark_mm, inserts, n_slices), info)
    return only_series(folder)


def matched(site, info, consoles, landmark_mm=0.0, inserts=INSERTS):
    activity = body(*site.to_patient(*np.ix_(*GRID.axes_mm)[::-1], info, landmark_mm), inserts)[0]
    scan = SimpleNamespace(
        label="the scan",
        header=SeriesHeader(kind=SeriesKind.RAW_EMISSION, files=(), modality="PT", acquired=info.start),
        info=info,
        geometry=GEOMETRY,
        survey=GRID.volume(np.random.default_rng(0).poisson(5 * activity).astype(np.float32), api.Units.ARBITRARY),
        lacks_attenuation=False,
        position=lambda settings: info.position,
    )
    return match_console(scan, consoles, None, no_progress)


def assert_recovered(orientation, site):
    assert orientation.flips == tuple(sign < 0 for sign in site.signs)
    assert np.radians(abs(orientation.rotation_deg - site.rotation_deg)) * 300 < 2
    assert np.linalg.norm(np.subtract(orientation.offset_mm, site.offset_mm)) < 2


@pytest.mark.parametrize(
    ("site", "position", "n_slices"),
    [
        (Site((1, -1, 1), -12, (-15, 9, -8)), "FFP", 45),
        (Site((-1, -1, -1), 80, (3, 3, 3)), "HFP", 19),
    ],
)
def test_planted_flips_rotation_and_shift_are_recovered_in_any_position(tmp_path, site, position, n_slices):
    info = info_at(position=position)
    match = matched(site, info, [console(tmp_path / "console", site, info, n_slices=n_slices)])
    assert_recovered(orientation_from([match], date.min), site)


def test_two_table_positions_find_their_own_images_and_the_direction_of_travel(tmp_path):
    site, infos = Site(travel=-1), [info_at(20, bed_mm=1400), info_at(40, bed_mm=1415)]
    consoles = [console(tmp_path / f"console{info.bed_mm}", site, info, 1405) for info in infos]
    consoles.append(console(tmp_path / "uniform", site, info_at(20), inserts=[]))
    matches = [matched(site, info, consoles[::-1], 1405) for info in infos]
    assert [match.header for match in matches] == consoles[:2]
    found = orientation_from(matches, date.min)
    assert (found.travel, found.axial_origin) == (-1, "landmark")
    assert_recovered(found, site)
    turned_round = [
        replace(match, position=api.PatientPosition.FFS, scan=SimpleNamespace(info=info, geometry=GEOMETRY))
        for match, info in zip(matches, infos[::-1], strict=True)
    ]
    with pytest.raises(api.InputError, match="one way head first and the other way feet first"):
        orientation_from([*matches, *turned_round], date.min)
    other = Site((1, 1, -1))
    with pytest.raises(api.InputError, match="disagree by a flip across the scanner"):
        orientation_from([matches[0], matched(other, infos[0], consoles[:1], 1405)], date.min)


@pytest.mark.parametrize(
    ("inserts", "said"),
    [
        ([((0, 40, 15), 17), ((0, -50, -15), 12)], "a flip across the scanner:"),
        ([((x, y, 0), radius) for (x, y, _), radius in INSERTS], "a flip along the scanner:"),
        ([((s * x, s * y, z), r) for s in (1, -1) for (x, y, z), r in INSERTS[:2]], "a turn of 180 degrees:"),
    ],
)
def test_a_phantom_with_a_symmetry_is_refused(tmp_path, inserts, said):
    site, info = Site(), info_at()
    with pytest.raises(api.InputError, match=f"too symmetric to decide {said}"):
        matched(site, info, [console(tmp_path / "console", site, info, inserts=inserts)], inserts=inserts)


def test_a_position_that_is_not_the_consoles_is_refused_and_not_taken_for_flips(tmp_path):
    consoles = [console(tmp_path / "console", Site(), info_at(position="FFS"))]
    with pytest.raises(api.InputError, match="taken as HFS, but the console's image says FFS"):
        matched(Site(), info_at(), consoles)


def test_the_image_of_another_phantom_is_refused(tmp_path):
    other = [((0, 60, -20), 15), ((70, -30, 20), 15), ((-10, -10, 0), 15)]
    with pytest.raises(api.InputError, match="poor match"):
        matched(Site(), info_at(), [console(tmp_path / "console", Site(), info_at(), inserts=other)])
