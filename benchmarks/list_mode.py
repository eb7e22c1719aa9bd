"""List-mode binning

A generated mMR list of an off-centre head-sized source, with 16 % delayeds and the scanner's tags, is binned at span
11. Both programs start afresh, read it from the file cache and write the same sinogram to disk, which is checked. Ours
also fits the randoms and gathers the singles.
"""

import argparse
import os
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.measure import Row, peers, report, time_command
from sparsepet_clinical.raw.interfile import read_header
from sparsepet_clinical.raw.stir_sinogram import read_sinogram, write_sinogram
from tests.support import mmr

_EVENTS_PER_S = 368_000
"""As in a real 900 s scan of 1.3 GB."""
_POOL_S = 60
_OURS = """
import sys
from pathlib import Path
from sparsepet_clinical.raw.interfile import read_header
from sparsepet_clinical.raw.siemens.listmode import read_listmode
from sparsepet_clinical.raw.stir_sinogram import write_sinogram
scan = read_listmode(read_header(Path(sys.argv[1])))
write_sinogram(Path("ours.hs"), scan.geometry, scan.prompts)
"""
_STIR = """\
lm_to_projdata Parameters :=
input file := list.l.hdr
output filename prefix := stir
template_projdata := template.hs
store prompts := 1
store delayeds := 0
End :=
"""


def write_list(path: Path, gigabytes: float) -> int:
    """Returns the number of prompts. The events repeat each minute, by when they have left every cache."""
    rng = np.random.default_rng(0)
    n_seconds = max(round(gigabytes * 1e9 / 4 / (_EVENTS_PER_S + 1112)), 1)
    pool = [_one_second(rng) for _ in range(min(n_seconds, _POOL_S))]
    n_prompts = 0
    with path.open("wb") as file:
        for second in range(n_seconds):
            words = pool[second % len(pool)]
            words[:, 0] = mmr.TIME + 1000 * second + np.arange(1000)
            n_prompts += int(np.count_nonzero(words >> 30 == 1))
            file.write(words.data)
            if second % 2:
                file.write(mmr.singles_tags(22_000).astype("<u4").data)
    mmr.write_list_header(path, replace(mmr.INFO, duration_s=n_seconds))
    return n_prompts


def _one_second(rng: np.random.Generator) -> np.ndarray[tuple[int, ...], np.dtype[np.uint32]]:
    """(ms, word), with room for a time tag at the start of each row."""
    words = mmr.random_addresses(_EVENTS_PER_S + 1000, rng)
    kinds = rng.random(len(words))
    planes, views = np.divmod(words // 344, 252)
    bins = (172 + 10 * np.cos(views * np.pi / 252) + rng.normal(0, 25, len(words))).astype(int).clip(0, 343)
    trues = (planes * 252 + views) * 344 + bins
    (_, first), (_, second) = mmr.ends_of(trues)
    is_true = (kinds > 0.22) & (first % 9 > 0) & (second % 9 > 0)
    return (np.where(is_true, trues, words) + mmr.PROMPT * (kinds > 0.16)).astype("<u4").reshape(1000, -1)


def compare(folder: Path, gigabytes: float, stir: Path | None) -> Row:
    n_prompts = write_list(folder / "list.l", gigabytes)
    seconds, peak_gb = time_command([sys.executable, "-c", _OURS, "list.l.hdr"], cwd=folder)
    ours = read_sinogram(read_header(folder / "ours.hs"), mmr.SPAN_11)
    if ours.sum(dtype=float) != n_prompts:
        raise RuntimeError(f"Binned {ours.sum(dtype=float):,.0f} of {n_prompts:,} prompts.")
    row = Row(f"Bin {gigabytes:g} GB of mMR list mode, {n_prompts / 1e6:,.0f} million prompts", seconds, peak_gb)
    if stir is None:
        return row
    write_sinogram(folder / "template.hs", mmr.SPAN_11, ours)
    (folder / "stir.par").write_text(_STIR)
    environment = os.environ | {"STIR_CONFIG_DIR": str(next(stir.glob("share/STIR-*/config")))}
    with (folder / "stir.log").open("w") as log:
        command = [stir / "bin" / "lm_to_projdata", Path("stir.par")]
        stir_seconds, stir_gb = time_command(command, cwd=folder, env=environment, stderr=log)
    if not np.array_equal(read_sinogram(read_header(next(folder.glob("stir*.hs"))), mmr.SPAN_11), ours):
        raise RuntimeError("STIR's sinogram differs from ours.")
    note = f"Every bin is equal. STIR's peak is {stir_gb:.2f} GB"
    return replace(row, peer="STIR lm_to_projdata", peer_seconds=stir_seconds, note=note)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gb", type=float, nargs="+", default=[1.3, 13], help="list sizes; STIR bins only the first")
    parser.add_argument("--scratch", type=Path, help="where the lists are written")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.scratch) as name:
        compare(Path(name), 0.001, None)  # An installation compiles its kernels once.
        for index, gigabytes in enumerate(options.gb):
            report(compare(Path(name), gigabytes, None if index else peers()))


if __name__ == "__main__":
    main()
