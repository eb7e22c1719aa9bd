from sparsepet_clinical.plugin import Limits, Metric
from sparsepet_sinogram.checks.report import Report, merged


def report(prompts, change, slack, *warnings):
    metrics = [
        Metric("prompts", prompts, "", "Counts.", Limits(warn_below=10)),
        Metric("change", change, "%", "Change.", Limits(fail_below=-slack, fail_above=slack)),
    ]
    return Report(metrics, warnings=list(warnings))


def test_each_metric_is_the_worst_beds_and_a_warning_names_its_beds():
    whole = merged([report(50, 8, 9, "All."), report(20, -6, 5, "All.", "Some."), report(30, 1, 5, "Some.", "All.")])
    assert [(metric.value, metric.meaning[-2]) for metric in whole.metrics] == [(20, "2"), (-6, "2")]
    assert whole.warnings == ["All.", "Beds 2, 3: Some."]
