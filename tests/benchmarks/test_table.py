from benchmarks.__main__ import section, with_section
from benchmarks.measure import Row


def test_a_rerun_replaces_its_own_section_and_keeps_the_order():
    page = with_section("# Speed\n", "read_dicom", section("read_dicom", [Row("Reading", 0.12)]))
    for seconds in (1.0, 0.05):
        rows = [Row("A subset", seconds, peer="Peer", peer_seconds=10, stopped=True)]
        page = with_section(page, "projector", section("projector", rows))

    assert page.startswith("# Speed\n\n## The projector (`projector`)\n")
    assert page.count("A subset") == 1
    assert "| A subset | 50 ms | Peer, over 10.0 s: **over 200x** |\n\n## Reading" in page
    assert page.endswith("| Work | Time |\n| --- | --- |\n| Reading | 120 ms |\n")
