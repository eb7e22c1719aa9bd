from contextlib import closing
from functools import partial

from sparsepet_clinical.pipeline.child import run_in
from sparsepet_clinical.pipeline.job import make_job
from sparsepet_clinical.pipeline.job_process import Bounds, JobProcess
from sparsepet_clinical.plugin.contract import no_progress
from tests.support.cluster import has_ended, tiny_site  # noqa: F401
from tests.support.dicom_files import only_series
from tests.support.tiny_plugin import TINY, TinySettings
from tests.support.toy_site import save_pet, write_distribution

FATAL = """
from dataclasses import replace
from tests.support.tiny_plugin import TINY, Hook
PLUGIN = replace(TINY, name="fatal", run=Hook("fatal_run:run"))
"""


def test_neither_a_fatal_import_nor_memory_that_a_job_keeps_costs_other_jobs(tmp_path, tiny_site):  # noqa: F811
    save_pet(tmp_path / "pet")
    write_distribution(tiny_site, "fatal", {"fatal": "fatal:PLUGIN"})
    (tiny_site / "fatal.py").write_text(FATAL)
    (tiny_site / "fatal_run.py").write_text("import os; os._exit(7)")
    with closing(JobProcess()) as process:
        assert process.run(print, Bounds(600, None), lambda: True).reason == "Its worker died with code 7."
        process.revive()
        for keep_mb in (0, 600):
            job = make_job(TINY, TinySettings(keep_mb=keep_mb), {"pet": only_series(tmp_path / "pet")})
            task = partial(run_in, tmp_path / "temporary", job, tmp_path, no_progress)
            assert process.run(task, Bounds(600, None), lambda: True) is None
            assert (tmp_path / job.name / "image").is_dir()
            assert has_ended(process.pid) == bool(keep_mb)
