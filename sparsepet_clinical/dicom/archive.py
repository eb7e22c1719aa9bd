"""Unpacking a zip so that no member can land outside its folder or fill the disk."""

import lzma
import shutil
import zipfile
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO

from sparsepet_clinical.errors import InputError

MAX_MEMBERS = 200_000
MAX_UNPACKED_BYTES = 64 * 2**30
BLOCK_BYTES = 1 << 20

ListingCheck = Callable[[Sequence[str], int], None]
"""Given the members' names and their total size, it raises `InputError` for a zip that it will not have."""


def unpack_zip(path: Path, folder: Path) -> None:
    """A user's zip, keeping relative names, which raw headers refer to."""

    def check(names: Sequence[str], n_bytes: int) -> None:
        if len(names) > MAX_MEMBERS or n_bytes > MAX_UNPACKED_BYTES:
            raise InputError(
                f"{path.name} holds {len(names):,} files and {n_bytes:,} bytes, and the limits are {MAX_MEMBERS:,} "
                f"and {MAX_UNPACKED_BYTES:,}. Unzip it first."
            )

    try:
        extract(path, folder, path.name, check)
    except OSError as error:
        raise InputError(f"{path.name} cannot be unpacked: {error.strerror or error}.") from None


def extract(source: Path | IO[bytes], folder: Path, title: str, check: ListingCheck) -> list[Path]:
    """Unpack into the empty `folder`, with every name and size checked first. Errors call the zip `title`."""
    try:
        with zipfile.ZipFile(source) as archive:
            members = [member for member in archive.infolist() if not member.filename.endswith(("/", "\\"))]
            n_bytes = sum(member.file_size for member in members)
            check([member.filename for member in members], n_bytes)
            if any(member.flag_bits & 1 for member in members):
                raise InputError(f"{title} is protected by a password. Give its files without one.")
            if n_bytes > (free := shutil.disk_usage(folder).free):
                raise InputError(f"{title} unpacks to {n_bytes:,} bytes, but only {free:,} are free.")
            targets = [folder / _relative(title, member.filename) for member in members]
            for member, target in zip(members, targets, strict=True):
                target.parent.mkdir(parents=True, exist_ok=True)
                # zipfile stops at the declared size, so the limits hold for a member that lies about it.
                with archive.open(member) as packed, target.open("xb") as file:
                    shutil.copyfileobj(packed, file, BLOCK_BYTES)
    except FileExistsError:
        raise InputError(f"{title} holds two members of the same name. Zip the folder again.") from None
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, ValueError):
        raise InputError(f"{title} is truncated or damaged, or is not a zip. Make or copy it again.") from None
    except NotImplementedError:
        raise InputError(f"{title} uses a compression that cannot be read here. Use deflate.") from None
    return targets


def _relative(title: str, name: str) -> Path:
    parts = [part for part in name.replace("\\", "/").split("/") if part not in ("", ".")]
    if not parts or ".." in parts or any(Path(part).anchor for part in parts):
        raise InputError(f"{title} has a member whose name leads out of its folder. Zip the folder again.")
    return Path(*parts)
