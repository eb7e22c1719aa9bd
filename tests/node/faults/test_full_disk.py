"""A real disk that is really full: a small tmpfs that only this test sees."""

import ctypes
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from tests.node.faults.hospital import hospital_at
from tests.support.node import eventually
from tests.support.tools import unavailable

_CLONE_NEWNS = 0x20000
_MS_REC_PRIVATE = 0x4000 | 0x40000


def on_small_disk(folder, body):
    """Call `body` in a thread with mounts of its own, which end with it and with the processes that it starts."""

    def mounted():
        libc = ctypes.CDLL(None, use_errno=True)
        if (
            libc.unshare(_CLONE_NEWNS)
            or libc.mount(None, b"/", None, _MS_REC_PRIVATE, None)
            or libc.mount(b"tmpfs", bytes(folder), b"tmpfs", 0, b"size=24m")
        ):
            unavailable(f"no private tmpfs ({os.strerror(ctypes.get_errno())})")
        body()

    folder.mkdir()
    with ThreadPoolExecutor(1) as thread:
        thread.submit(mounted).result()


def fill(ballast):
    with suppress(OSError), ballast.open("ab", buffering=0) as file:
        while True:
            file.write(bytes(1 << 20))
    assert shutil.disk_usage(ballast).free == 0


def test_a_full_disk_refuses_objects_and_delays_jobs_but_loses_and_repeats_nothing(tmp_path, pacs):
    latch = tmp_path / "latch"

    def body():
        settings = f"limits.reserve_mb = 0\nplugins.noisy.latch = '{latch}'"
        with hospital_at(tmp_path, pacs, more_toml=settings) as hospital:
            ballast = hospital.folder / "ballast"
            study, files = hospital.scan()
            hospital.until(lambda: True)
            fill(ballast)

            # With a little more room each time, the disk fills at the object, and then at the ledger.
            assert "OutOfResources" in hospital.try_to_send(files)
            while hospital.unsent:
                os.truncate(ballast, ballast.stat().st_size - 12288)
                account = hospital.try_to_send(hospital.unsent)
                assert not hospital.unsent or "OutOfResources" in account
                hospital.check_nothing_is_lost()
                assert len(list(hospital.folder.glob("spool/*"))) == len(hospital.acknowledged)

            # It fills again while the job runs.
            os.truncate(ballast, 0)
            hospital.until(latch.exists)
            fill(ballast)
            n_logged = len(hospital.log())
            latch.rename(latch.with_suffix(".off"))
            hospital.until(lambda: "full" in hospital.log()[n_logged:])
            assert not pacs.files()

            # A node that has to start on a full disk either does, or says why in a line.
            hospital.node.kill()
            fill(ballast)
            n_logged = len(hospital.log())
            hospital.node.start("serve", hospital.folder)
            eventually(lambda: "Listening" in hospital.log()[n_logged:] or hospital.node.ended())
            assert "Traceback" not in hospital.log()
            ballast.unlink()
            hospital.job(study, "done")
            hospital.check()

    on_small_disk(tmp_path / "node", body)
