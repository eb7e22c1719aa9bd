from pydicom import dcmread

from sparsepet_clinical.qa.verdict import quantity
from tests.support.cli import run
from tests.support.toy_plugins import toy_scan


def test_the_demo_goes_through_a_node_to_the_pacs_and_can_be_run_again(tmp_path, toy_site):
    for _ in range(2):
        result = run("demo", "--out", tmp_path)
        [report] = tmp_path.glob("*/report.html")
        assert result.exit_code == 0
        assert "sent to the node: 1; received by the stand-in PACS: 6" in result.stdout
        assert quantity(float(toy_scan().prompts.sum()), "counts") in result.stdout
        assert f"Report: {report}" in result.stdout
    assert sorted(path.name for path in tmp_path.iterdir()) == ["pacs", "sent", report.parent.name]
    assert [dcmread(path).SyntheticData for path in tmp_path.glob("pacs/*")] == ["YES"] * 6
    assert "skipped" in run("process", tmp_path / "sent", "--out", tmp_path).stdout
