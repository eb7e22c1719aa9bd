import os
import subprocess
import sys

_KERNEL = """
from sparsepet_clinical.compiled import compiled

@compiled
def twice(n):
    return 2 * n

print(twice(21), sum(twice.stats.cache_hits.values()))
"""


def test_a_kernel_is_kept_for_the_user_if_the_install_is_read_only_and_runs_even_with_no_cache(tmp_path):
    (tmp_path / "kernel.py").write_text(_KERNEL)
    (tmp_path / "__pycache__").touch()  # A file in the folder's place stops root too.

    def answer_and_hits(home):
        environment = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"}
        environment |= {"HOME": str(home), "XDG_CACHE_HOME": str(home)}
        return subprocess.check_output([sys.executable, tmp_path / "kernel.py"], env=environment, text=True).split()

    assert [answer_and_hits(tmp_path / "home") for _ in range(2)] == [["42", "0"], ["42", "1"]]
    assert answer_and_hits(tmp_path / "kernel.py") == ["42", "0"]
