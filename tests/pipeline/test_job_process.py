from contextlib import closing
from functools import partial

from sparsepet_clinical.pipeline.child import run_in
from sparsepet_clinical.pipeline.job import make_job
from sparsepet_clinical.pipeline.job_process import Bounds, JobProcess
from sparsepet_clinical.plugin.contract import no_progress
from tests.support.cluster import has_ended, tiny_site  # noqa: F401
from tests.support.dicom_files import only_series
from tests.support.tiny_plugin import TINY, TinySettings
from tests.support.toy_site import save_pet


def test_a_process_that_keeps_a_jobs_memory_is_ended_and_its_result_stands(tmp_path, tiny_site):  # noqa: F811
    save_pet(tmp_path / "pet")
    with closing(JobProcess()) as process:
        for keep_mb in (0, 600):
            job = make_job(TINY, TinySettings(keep_mb=keep_mb), {"pet": only_series(tmp_path / "pet")})
            task = partial(run_in, tmp_path / "temporary", job, tmp_path, no_progress)
            assert process.run(task, Bounds(600, None), lambda: True) is None
            assert (tmp_path / job.name / "image").is_dir()
            assert has_ended(process.pid) == bool(keep_mb)
