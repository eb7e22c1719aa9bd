"""A kill is not a power cut. The system calls show that an object is on the disk itself before its reply."""

import re
import subprocess

from tests.node.faults.hospital import N_SLICES, hospital_at
from tests.support.tools import system_tool

_STEPS = {
    "write file": r"(write|writev|pwrite64)\(\d+<.*/incoming/[^>]+>",
    "sync file": r"f(data)?sync\(\d+<.*/incoming/[^>]+>\)\s+= 0",
    "rename": r"rename\w*\(.*/incoming/.*/spool/[0-9a-f]{64}\.dcm.*= 0",
    "sync folder": r"f(data)?sync\(\d+<.*/spool>\)\s+= 0",
    "write ledger": r"pwrite64\(\d+<.*/ledger\.sqlite-wal>",
    "sync ledger": r"f(data)?sync\(\d+<.*/ledger\.sqlite-wal>\)\s+= 0",
    "reply": r'(sendto|sendmsg|write)\(\d+<socket:[^"]*"\\4\\0',  # A P-DATA-TF PDU.
}
_IN_ORDER = r"(write file,)+sync file,rename,sync folder,((write|sync) ledger,)*write ledger,(sync ledger,)+reply"


def steps_of(calls):
    return [name for call in calls for name, pattern in _STEPS.items() if re.match(pattern, call)]


def is_durable(steps):
    return bool(re.fullmatch(",".join([_IN_ORDER] * N_SLICES), ",".join(steps)))


def test_file_sync_rename_folder_sync_and_commit_come_before_each_reply(tmp_path, pacs):
    with hospital_at(tmp_path, pacs) as hospital:
        hospital.until(lambda: True)
        calls = "trace=write,writev,pwrite64,fsync,fdatasync,/^rename,sendto,sendmsg"
        command = [
            system_tool("strace"),
            "-ff",
            "-y",
            "-e",
            calls,
            "-o",
            tmp_path / "thread",
            "-p",
            str(hospital.node.pid),
        ]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as strace:
            try:
                assert "attached" in strace.stderr.readline()
                hospital.deliver(hospital.scan()[1])
            finally:
                strace.terminate()
                strace.communicate()
    threads = [steps_of(path.read_text().splitlines()) for path in tmp_path.glob("thread.*")]
    [steps] = [steps for steps in threads if "rename" in steps]
    assert is_durable(steps), steps

    for missing in _STEPS:
        assert not is_durable([step for step in steps if step != missing])
    reply = steps.index("reply")
    assert not is_durable([*steps[: reply - 1], "reply", steps[reply - 1], *steps[reply + 1 :]])
