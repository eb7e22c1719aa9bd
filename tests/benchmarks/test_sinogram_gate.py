"""The short form of the gate study: a few of its cases."""

from benchmarks.gate.sinogram_cases import Cases
from benchmarks.gate.tally import REFUSED, SOUND, Trial, outcome_table, resumed, shortfalls


def test_the_gate_passes_sound_jobs_and_fails_each_spoiled_kind(tmp_path):
    names = ["model-0", "model-1", "layout-6"]
    trials = resumed(tmp_path, names, Cases(seed=1).run)
    assert {(trial.kind, trial.outcome) for trial in trials} == {
        (SOUND, "pass"),
        ("erased lesion", "fail"),
        ("invented lesion", "fail"),
        ("scaled by +10 %", "fail"),
        ("scaled by -10 %", "fail"),
        ("wrong layout", "fail"),
    }
    assert resumed(tmp_path, names, None) == trials
    assert "| sound | 2 | 2 | 0 | 0 | 0 |" in outcome_table(trials)


def test_the_targets_are_met_at_their_limits_and_missed_past_them():
    def trials(kind, **outcomes):
        return [Trial(kind, outcome.rstrip("_")) for outcome, n in outcomes.items() for _ in range(n)]

    assert shortfalls(trials(SOUND, pass_=88, warn=10, fail=2) + trials("bad", fail=38, warn=2)) == []
    assert shortfalls(trials(SOUND, pass_=86, warn=11, fail=3) + trials("bad", fail=37, warn=2, **{REFUSED: 9})) == [
        "sound: 3 of 100 failed or were refused.",
        "sound: 11 of 100 warned.",
        "bad: 39 jobs reached the gate, of the 40 needed.",
        "bad: only 37 of 39 failed.",
    ]
