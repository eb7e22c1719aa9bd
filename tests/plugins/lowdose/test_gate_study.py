"""The gate study's short form: one scan, sound and spoiled in every way."""

from benchmarks.gate.low_dose import scored, summary
from benchmarks.gate.low_dose_jobs import trials_of
from benchmarks.gate.low_dose_scans import Cohort
from benchmarks.gate.tally import SOUND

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
