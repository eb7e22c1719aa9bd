import csv

from sparsepet_lowdose.scoring import DEFAULT, GAUSSIAN
from sparsepet_lowdose.summary import write_summary


def test_a_subjects_label_stays_text_in_a_spreadsheet_that_splits_at_semicolons(tmp_path):
    scores = dict.fromkeys(("nmse", "gain_db", "psnr_db", "ssim", "bias_percent"), 1.0)
    rows = [
        {"subject": label, "method": method, "region": "brain", **scores}
        for label, method in (("=1+1", DEFAULT), ("a;=1+1", GAUSSIAN))
    ]
    write_summary({"regions": rows}, "two subjects", tmp_path)
    written = csv.DictReader((tmp_path / "regions.csv").read_text().splitlines())
    assert [row["subject"] for row in written] == ["'=1+1", "a;'=1+1"]
