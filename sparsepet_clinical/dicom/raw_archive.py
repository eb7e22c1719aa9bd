"""The ZIP inside a raw container: plain files under bare names, written and read in flat memory."""

import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

from sparsepet_clinical.dicom.archive import BLOCK_BYTES, extract
from sparsepet_clinical.errors import InputError

MAX_FILES = 1000
MAX_UNPACKED_BYTES = 200 * 10**9

_N_SAMPLES = 16
_SAMPLE_BYTES = 1 << 15


def write_archive(files: Sequence[Path], target: Path, progress: Callable[[str, int, int], None]) -> None:
    """Zip `files`. The same contents and names always give the same bytes."""
    sizes = [path.stat().st_size for path in files]
    _check_listing([path.name for path in files], sum(sizes))
    done = 0
    with ZipFile(target, "w", compresslevel=1) as archive:
        for path in sorted(files, key=lambda path: path.name):
            archive.compression = ZIP_DEFLATED if _deflates_well(path) else ZIP_STORED
            with path.open("rb") as source, archive.open(path.name, "w", force_zip64=True) as member:
                while block := source.read(BLOCK_BYTES):
                    done += member.write(block)
                    progress("Compressing", done, sum(sizes))


def extract_archive(source: IO[bytes], folder: Path) -> list[Path]:
    return extract(source, folder, "The raw container's ZIP", _check_listing)


def _check_listing(names: Sequence[str], n_bytes: int) -> None:
    if len(names) > MAX_FILES or n_bytes > MAX_UNPACKED_BYTES:
        raise InputError(
            f"A raw container holds at most {MAX_FILES:,} files and {MAX_UNPACKED_BYTES:,} bytes, "
            f"not {len(names):,} and {n_bytes:,}."
        )
    if not all(map(_is_bare, names)) or len(set(names)) < len(names):
        raise InputError("The files of a raw container need different, bare names, with no folder or drive.")


def _is_bare(name: str) -> bool:
    plain = not any(character in "/\\" or character < " " for character in name) and name[1:2] != ":"
    return plain and name not in ("", ".", "..") and len(name.encode()) <= 255


def _deflates_well(path: Path) -> bool:
    """Dense floats deflate slowly and hardly at all, so samples from along the file decide."""
    size, sample = path.stat().st_size, bytearray()
    with path.open("rb") as file:
        for step in range(_N_SAMPLES):
            file.seek(size * step // _N_SAMPLES)
            sample += file.read(min(_SAMPLE_BYTES, size // _N_SAMPLES))
    return 2 * len(zlib.compress(sample, 1)) < len(sample)
