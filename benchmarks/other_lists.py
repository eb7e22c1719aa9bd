"""GE and PETSIRD list mode

Generated lists of events spread evenly over the Signa's sinogram, which is the worst case for the caches. Each program
starts afresh and reads the list from the file cache. For GE both write the sinogram, which is checked. The PETSIRD
file has a time block for each millisecond, and its library only reads it, while ours bins it too.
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
from sparsepet_clinical.tomography.geometry import GEOMETRIES
from sparsepet_clinical.tomography.scanner import SIGNA
from tests.support import petsird_files, rdf

_GEOMETRY = GEOMETRIES["signa"]
_EVENTS_PER_MS = 500
_POOL_MS = 2000
_START = "import sys, pathlib; from sparsepet_clinical.raw.payload import Payload; path = pathlib.Path(sys.argv[1])"
_OURS_GE = f"""{_START}
from sparsepet_clinical.raw.ge.read import read_rdf
from sparsepet_clinical.raw.stir_sinogram import write_sinogram
scan = read_rdf(Payload.whole(path))
write_sinogram(pathlib.Path("ours.hs"), scan.geometry, scan.prompts)
"""
_OURS_PETSIRD = f"""{_START}
from sparsepet_clinical.raw.petsird.read import read_petsird
assert read_petsird(Payload.whole(path)).crystal_counts.sum() == 2 * int(sys.argv[2])
"""
_LIBRARY = """
import sys, petsird
with petsird.BinaryPETSIRDReader(sys.argv[1]) as reader:
    reader.read_header()
    assert sum(len(block.value.prompt_events[0][0]) for block in reader.read_time_blocks()) == int(sys.argv[2])
"""
_STIR = """\
lm_to_projdata Parameters :=
input file := list
output filename prefix := stir
template_projdata := template.hs
store delayeds := 0
End :=
"""


def _random_ends(n_ms: int) -> np.ndarray[tuple[int, ...], np.dtype[np.int16]]:
    """(end, crystal or ring, ms, event)"""
    rng, shape = np.random.default_rng(0), (n_ms, _EVENTS_PER_MS)
    first = rng.integers(SIGNA.n_crystals, size=shape, dtype=np.int16)
    second = (first + rng.integers(47, SIGNA.n_crystals - 46, size=shape, dtype=np.int16)) % SIGNA.n_crystals
    return np.array([(end, rng.integers(SIGNA.n_rings, size=shape, dtype=np.int16)) for end in (first, second)])


def compare_ge(folder: Path, n_ms: int, stir: Path | None) -> Row:
    marks = rdf.time_records(np.arange(n_ms + 1))
    records = np.concatenate([rdf.coincidence_records(*_random_ends(n_ms)), marks[1:, None]], axis=1)
    info = replace(rdf.INFO, duration_s=n_ms / 1000)
    singles = np.full(SIGNA.real_crystals.shape, n_ms)
    rdf.write_list(
        folder / "list", _GEOMETRY, records=marks[0].tobytes() + records.tobytes(), info=info, singles=singles
    )
    seconds, peak_gb = time_command([sys.executable, "-c", _OURS_GE, "list"], cwd=folder)
    row = Row(f"Bin {n_ms * _EVENTS_PER_MS / 1e6:g} million events of GE list mode", seconds, peak_gb)
    if stir is None:
        return row
    ours = read_sinogram(read_header(folder / "ours.hs"), _GEOMETRY)
    write_sinogram(folder / "template.hs", _GEOMETRY, ours)
    (folder / "stir.par").write_text(_STIR)
    environment = os.environ | {"STIR_CONFIG_DIR": str(next(stir.glob("share/STIR-*/config")))}
    with (folder / "stir.log").open("w") as log:
        command = [stir / "bin" / "lm_to_projdata", Path("stir.par")]
        stir_seconds, _ = time_command(command, cwd=folder, env=environment, stderr=log)
    if not np.array_equal(read_sinogram(read_header(next(folder.glob("stir*.hs"))), _GEOMETRY), ours):
        raise RuntimeError("STIR's sinogram differs from ours.")
    return replace(row, peer="STIR lm_to_projdata", peer_seconds=stir_seconds, note="Every bin is equal")


def compare_petsird(folder: Path, n_ms: int) -> Row:
    ends = _random_ends(min(n_ms, _POOL_MS)).astype(int)
    pool = [[[petsird_files.events(pairs)]] for pairs in np.moveaxis(ends[:, 1] * SIGNA.n_crystals + ends[:, 0], 0, 2)]
    blocks = (petsird_files.event_block(ms, ms + 1, prompt_events=pool[ms % len(pool)]) for ms in range(n_ms))
    header = petsird_files.header(petsird_files.crystals_of(SIGNA, SIGNA.real_crystals), name=SIGNA.name)
    path, n_events = petsird_files.write_petsird(folder / "list", header, blocks), n_ms * _EVENTS_PER_MS
    ours, theirs = (
        time_command([sys.executable, "-c", code, path, str(n_events)]) for code in (_OURS_PETSIRD, _LIBRARY)
    )
    return Row(f"Bin {n_events / 1e6:g} million events of PETSIRD", *ours, "the petsird library", theirs[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ge-ms", type=int, default=100_000, help="the length of the GE list")
    parser.add_argument("--petsird-ms", type=int, default=20_000, help="the length of the PETSIRD list")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        compare_ge(Path(name), 10, None)  # An installation compiles its kernels once.
        compare_petsird(Path(name), 10)
        report(compare_ge(Path(name), options.ge_ms, peers()))
        report(compare_petsird(Path(name), options.petsird_ms))


if __name__ == "__main__":
    main()
