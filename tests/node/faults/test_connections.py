"""Connections that break inside an object, and a PACS that stalls."""

import signal

from tests.node.faults.hospital import PORT, hospital_at
from tests.node.faults.relay import relay
from tests.support.node import eventually
from tests.support.servers import storescp

FAULTS = ("close", "reset", "stall")


def n_delivered(hospital, pacs):
    return sum(one.delivered for job in hospital.jobs() for one in job.deliveries if one.destination == pacs.address)


def test_objects_that_are_cut_off_coming_in_or_going_out_are_neither_lost_nor_repeated(tmp_path, pacs):
    with (
        relay(pacs.port, [(n_bytes, how) for n_bytes in (2500, 9000) for how in FAULTS]) as to_pacs,
        hospital_at(tmp_path, pacs, send_to=[to_pacs], more_toml="limits.stall_s = 2") as hospital,
    ):
        study, files = hospital.scan()
        hospital.until(lambda: True)
        for n_whole, how in enumerate(FAULTS):
            # The request to associate and each object's command take far less than half an object.
            with relay(PORT, [(int((min(n_whole, 1) + 0.7) * files[0].stat().st_size), how)]) as to_node:
                hospital.try_to_send(hospital.unsent or files, to_node.port)
            assert len(hospital.acknowledged) == n_whole
            eventually(lambda: not any(hospital.folder.glob("incoming/*")))
            assert len(list(hospital.folder.glob("spool/*"))) == n_whole
        job = hospital.job(study, "done")
        hospital.check()
    assert "cut off inside an object" in hospital.log()
    assert (to_pacs.faults, job.n_attempts, hospital.n_kills) == ([], 1, 0)


def test_a_stalled_pacs_holds_up_no_other_and_gets_the_same_result_later(tmp_path, pacs):
    with (
        storescp(tmp_path / "other") as other,
        hospital_at(tmp_path, pacs, send_to=[pacs, other], more_toml="limits.stall_s = 600") as hospital,
    ):
        pacs.process.send_signal(signal.SIGSTOP)
        for _ in range(2):
            study, files = hospital.scan()
            hospital.deliver(files)
        hospital.until(lambda: n_delivered(hospital, other) == 2)
        assert not pacs.files()
        hospital.node.kill()
        pacs.process.send_signal(signal.SIGCONT)
        hospital.until(lambda: n_delivered(hospital, pacs) == 2)
        assert hospital.job(study, "done").n_attempts == 1
        hospital.check()
        assert len(other.files()) == len(pacs.files())
