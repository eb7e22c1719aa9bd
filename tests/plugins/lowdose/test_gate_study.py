"""The gate study's short form: one scan, sound and spoiled in every way."""

from benchmarks.gate.low_dose import scored, summary
from benchmarks.gate.low_dose_jobs import trials_of
from benchmarks.gate.low_dose_scans import Cohort
from benchmarks.gate.tally import SOUND, Trial

CAUGHT_BY = {
    "erases a lesion": "local_difference",
    "invents a lesion": "local_difference",
    "scales by +10 %": "brain_bias",
    "scales by -10 %": "brain_bias",
    "another person's MR": "_agreement",
    "10 mm misregistration": "_offset",
}


def test_sound_jobs_pass_and_each_spoiled_one_fails_for_its_own_fault(model):
    trials = list(trials_of(Cohort((None, None), seed=5).scan(2, model)))
    assert [trial.outcome for trial in trials if trial.kind == SOUND] == ["pass", "pass"]
    spoiled = {trial.kind: trial for trial in scored(trials) if trial.kind != SOUND}
    assert spoiled.keys() == CAUGHT_BY.keys()
    for kind, metric in CAUGHT_BY.items():
        assert any(metric in reason and "fail limit" in reason for reason in spoiled[kind].reasons), kind
        assert spoiled[kind].metrics["outside_change"] == 0
    assert "| erases a lesion | 4:1, 12 mm | 1/1 |" in summary(trials)


def test_a_job_that_fails_on_its_mr_is_no_detection_of_its_lesion():
    conditions = {"lesion": "2:1, 12 mm", "dose": 0.1, "diameter_mm": 12, "change": 90}
    reasons = ["t1_agreement is 0.39, below the fail limit of 0.4.", "local_difference is 1.1, above the warn limit."]
    text = summary([Trial("erases a lesion", "fail", conditions, {"unseen_change": 80}, reasons)])
    assert "| erases a lesion | 2:1, 12 mm | 0/1 |" in text
    assert text.endswith("0/1 failed.")
