"""A large ledger costs the node and `jobs list` little. Work is counted in SQLite's steps, and not timed."""

import subprocess
import sys

from sparsepet_clinical.network.commitment import Commitment
from sparsepet_clinical.node.commitment import take_answer
from sparsepet_clinical.node.status import read_jobs, read_summary
from tests.support.bench import PACS
from tests.support.toy_site import save_pet
from tests.support.wire import store_file


def fill(bench, n_jobs, n_instances):
    """Delivered jobs, each with a series of so many instances."""
    numbers = "WITH RECURSIVE n(i) AS (SELECT {} UNION ALL SELECT i + 1 FROM n WHERE i < {})"
    for statement in (
        f"""{numbers.format(101, 100 + n_jobs)} INSERT INTO series
        (id, fingerprint, study_uid, series_uid, modality, n_instances, n_bytes, receiving, header, reason)
        SELECT i, 'f' || i, '9.' || i, '8.' || i, 'PT', {n_instances}, 1, 0,
        hex(zeroblob(36 * {n_instances})), '' FROM n""",
        f"""{numbers.format(1, n_instances)}
        INSERT INTO instances (sha256, series, sop_instance_uid, conflicting, sender)
        SELECT id || '-' || i, id, i, 0, 'A@h' FROM series, n WHERE id > 100""",
        """INSERT INTO jobs (id, plugin, primary_series, signature, state, warnings, verdict, folder, outgoing)
        SELECT id, 'toy', id, '{}', 'done', '[]', 'pass', 'jobs/' || id, '{}' FROM series WHERE id > 100""",
        "INSERT INTO job_inputs SELECT id, 'pet', id, header FROM series WHERE id > 100",
        f"INSERT INTO deliveries (job, destination, delivered) SELECT id, '{PACS}', 1 FROM jobs WHERE id > 100",
        "UPDATE counters SET last_job = (SELECT max(id) FROM jobs)",
    ):
        bench.write(statement)


def test_a_study_costs_as_much_in_a_large_ledger_as_in_an_empty_one(bench, tmp_path):
    def steps_for(study):
        steps = []
        with bench.ledger.snapshot() as db:
            db.set_progress_handler(lambda: steps.append(1), 10)
        for path in save_pet(tmp_path / study, StudyInstanceUID=study):
            store_file(bench.spool, path)
        bench.work()
        [[uid]] = bench.ledger.rows("SELECT commitment_uid FROM deliveries ORDER BY rowid DESC LIMIT 1")
        take_answer(bench.ledger, Commitment(f"{uid}.1", frozenset(), {}))
        return len(steps)

    empty = steps_for("1.1")
    fill(bench, 1000, 10)
    assert steps_for("1.2") < 1.2 * empty
    assert read_summary(bench.folder).n_instances == 10_012
    assert [(job.id, job.state) for job in read_jobs(bench.folder, limit=2)] == [(1100, "done"), (1101, "done")]


def test_listing_jobs_loads_no_heavy_library(bench, tmp_path):
    bench.receive(save_pet(tmp_path / "pet"))
    program = """if True:
        import sys
        from sparsepet_clinical.cli.main import app
        app(["jobs", "list", sys.argv[1]], standalone_mode=False)
        sys.exit(", ".join({"numpy", "pydicom", "fastapi"} & sys.modules.keys()) or None)
    """
    done = subprocess.run([sys.executable, "-c", program, bench.folder], capture_output=True, text=True)
    assert (done.stderr, "Waiting a while" in done.stdout) == ("", True)
