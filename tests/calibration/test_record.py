import json
from datetime import date
from pathlib import Path

import numpy as np
import pytest

from sparsepet_clinical.calibration.record import read_calibration, write_calibration
from sparsepet_clinical.errors import InputError

VERSION_1 = Path(__file__).with_name("record-1.json")


def test_version_1_opens_and_is_written_again_unchanged(tmp_path):
    record = read_calibration(VERSION_1)
    assert (record.sensitivity.factor, record.expires) == (2029070, date(2027, 3, 4))
    assert record.orientation.alignment.offset_mm == (3.87, -7.14, 6.33)
    write_calibration(record, tmp_path / "again.json")
    assert read_calibration(tmp_path / "again.json") == record
    assert [path.name for path in tmp_path.iterdir()] == ["again.json"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_saving_it_from_an_editor_changes_nothing(tmp_path, encoding):
    text = json.dumps(json.loads(VERSION_1.read_text()), sort_keys=True, indent="\t").replace("2029070.0", "2029070")
    (tmp_path / "saved").write_text(text, encoding, newline="\r\n")
    assert read_calibration(tmp_path / "saved") == read_calibration(VERSION_1)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda text: text.replace("2027-03-04", "2028-03-04"), "was edited or damaged"),
        (lambda text: text.replace("2029070.0", "NaN"), "was edited or damaged"),
        (lambda text: text.replace('"sha256"', '"sum"'), "was edited or damaged"),
        (lambda text: text.replace('"format_version": 1', '"format_version": 2'), "of format 2.*Upgrade"),
        (lambda text: text[:300], "is damaged"),
        (lambda text: "[" * 100_000, "is damaged"),
        (lambda text: '{"verdict": "pass"}', "is not a calibration record"),
    ],
)
def test_any_other_change_is_refused(tmp_path, change, said):
    (tmp_path / "changed").write_text(change(VERSION_1.read_text()))
    with pytest.raises(InputError, match=said):
        read_calibration(tmp_path / "changed")


def test_no_damaged_byte_gives_other_values(tmp_path):
    rng, whole, record = np.random.default_rng(0), VERSION_1.read_bytes(), read_calibration(VERSION_1)
    n_refused = 0
    for place in rng.integers(len(whole), size=300):
        (tmp_path / "damaged").write_bytes(
            whole[:place] + bytes([rng.choice([*b'019"e-., ]}\xff\0'])]) + whole[place + 1 :]
        )
        try:
            assert read_calibration(tmp_path / "damaged") == record
        except InputError:
            n_refused += 1
    assert n_refused > 200
