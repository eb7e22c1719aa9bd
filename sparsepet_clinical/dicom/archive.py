"""Unpacking a zip so that no member can land outside its folder or fill the disk."""

import lzma
import shutil
import zipfile
import zlib
from pathlib import Path

from sparsepet_clinical.errors import InputError

MAX_MEMBERS = 200_000
MAX_UNPACKED_BYTES = 64 * 2**30


def unpack_zip(path: Path, folder: Path) -> None:
    """Unpack into the empty `folder`, keeping relative names, which raw headers refer to."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if not member.filename.endswith(("/", "\\"))]
            _check_limits(path, members, folder)
            for member, target in [(member, folder / _relative(path, member.filename)) for member in members]:
                target.parent.mkdir(parents=True, exist_ok=True)
                # zipfile stops at the declared size, so the limits hold for a member that lies about it.
                with archive.open(member) as source, target.open("xb") as sink:
                    shutil.copyfileobj(source, sink)
    except FileExistsError:
        raise InputError(f"{path.name} holds two members of the same name. Zip the folder again.") from None
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, ValueError):
        raise InputError(f"{path.name} is truncated or damaged, or is not a zip. Copy it again.") from None
    except NotImplementedError:
        raise InputError(f"{path.name} uses a compression that cannot be read here. Unzip it first.") from None
    except OSError as error:
        raise InputError(f"{path.name} cannot be unpacked: {error.strerror or error}.") from None


def _check_limits(path: Path, members: list[zipfile.ZipInfo], folder: Path) -> None:
    if any(member.flag_bits & 1 for member in members):
        raise InputError(f"{path.name} is protected by a password. Unzip it first.")
    if len(members) > MAX_MEMBERS:
        raise InputError(f"{path.name} holds {len(members):,} files and the limit is {MAX_MEMBERS:,}. Unzip it first.")
    n_bytes = sum(member.file_size for member in members)
    limit = min(MAX_UNPACKED_BYTES, shutil.disk_usage(folder).free)
    if n_bytes > limit:
        raise InputError(f"{path.name} unpacks to {n_bytes:,} bytes and there is room for {limit:,}. Unzip it first.")


def _relative(path: Path, name: str) -> Path:
    parts = [part for part in name.replace("\\", "/").split("/") if part not in ("", ".")]
    if not parts or ".." in parts or any(Path(part).anchor for part in parts):
        raise InputError(f"{path.name} has a member whose name leads out of its folder. Zip the folder again.")
    return Path(*parts)
