from datetime import timedelta

import pytest

from sparsepet_clinical.calibration.record import write_calibration
from sparsepet_clinical.node.config import load_config
from sparsepet_clinical.node.doctor.calibrations import check_calibrations
from sparsepet_clinical.plugin.discovery import discover
from tests.support.cli import run
from tests.support.commissioning import record_of


@pytest.fixture
def node(tmp_path):
    write_calibration(record_of(), tmp_path / "site.json")
    (tmp_path / "node.toml").write_text('port = 0\n[plugins.sparse-sinogram]\ncalibration = "site.json"')
    return tmp_path


@pytest.mark.parametrize(("days_left", "level"), [(30, "ok"), (29, "warn"), (0, "warn"), (-1, "fail")])
def test_a_record_near_its_end(node, days_left, level):
    expires = record_of().expires
    [finding] = check_calibrations(node, load_config(node), discover(), expires - timedelta(days=days_left))
    assert finding.level == level
    assert str(expires) in finding.text


def test_doctor_reports_an_edited_record(node):
    (node / "site.json").write_text((node / "site.json").read_text().replace("2026", "2099"))
    result = run("doctor", node)
    assert result.exit_code == 1
    assert "was edited or damaged" in " ".join(result.stdout.split())
