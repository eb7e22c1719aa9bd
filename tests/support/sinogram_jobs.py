"""Running the sparse-sinogram plugin on a scan in memory."""

from sparsepet_clinical.plugin import Input, SeriesHeader, SeriesKind, no_progress
from sparsepet_clinical.qa.verdict import Verdict, judge
from sparsepet_sinogram.run import run
from sparsepet_sinogram.settings import RunSettings


def result_of(scan, **settings):
    header = SeriesHeader(kind=SeriesKind.RAW_EMISSION, files=(), modality="PT")
    return run({"emission": Input(header, scan)}, RunSettings(**settings), no_progress)


def values(result):
    return {metric.name: metric.value for metric in result.metrics}


def failed(result):
    """The names of the metrics past a fail limit."""
    return [metric.name for metric in result.metrics if judge(metric)[0] is Verdict.FAIL]
