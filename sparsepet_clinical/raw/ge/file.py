"""An RDF file's HDF5 datasets, read so that the file can neither name another file nor ask for unbounded memory."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.raw.payload import Payload

MAX_ARRAY_BYTES = 256_000_000
_MAX_TEXT_BYTES = 1024


class RdfFile:
    """Paths have no leading slash. Header values are named by their path under HeaderData."""

    def __init__(self, file: h5py.File, name: str) -> None:
        self._name = name
        self._found: dict[str, Any] = {"": file}

    def error(self, problem: str) -> InputError:
        return InputError(f"{self._name} {problem}")

    def _find(self, path: str) -> Any:
        """Step by step, because HDF5 follows a link wherever in a path it lies."""
        if path in self._found:
            return self._found[path]
        above, _, name = path.rpartition("/")
        group = self._find(above)
        if not isinstance(group, h5py.Group) or not group.id.links.exists(name.encode()):
            return None
        if group.id.links.get_info(name.encode()).type != h5py.h5l.TYPE_HARD:
            raise self._not_its_own(path)
        found = group[name]
        if isinstance(found, h5py.Group):
            self._found[path] = found
        return found

    def _not_its_own(self, path: str) -> InputError:
        return self.error(f"only links to its {path}. An RDF file must hold its own data; use the scanner's export.")

    def has(self, path: str) -> bool:
        return self._find(path) is not None

    def dataset(self, path: str, kinds: str = "iuf") -> h5py.Dataset:
        """One that is wholly in this file, and whose NumPy type is of one of `kinds`."""
        found = self._find(path)
        if not isinstance(found, h5py.Dataset):
            raise self.error(f"lacks {path}. Export it again.")
        # Asking a virtual dataset for its shape already opens its sources.
        if found.is_virtual or found.external:
            raise self._not_its_own(path)
        if found.shape is None or found.dtype.kind not in kinds:
            raise self.error(f"holds the wrong kind of value in {path}. Export it again.")
        if found.chunks and math.prod(found.chunks) * found.dtype.itemsize > MAX_ARRAY_BYTES:
            raise self.error(f"stores {path} in chunks past the limit of {MAX_ARRAY_BYTES:,} bytes.")
        if found.size and found.id.get_space_status() != h5py.h5d.SPACE_STATUS_ALLOCATED:
            raise self.error(f"declares {path} but does not hold all of it. Export it again.")
        return found

    def shaped(self, path: str, shape: tuple[int | None, ...], kinds: str = "iuf") -> h5py.Dataset:
        """A dataset that is small enough to read whole. None in `shape` allows any size."""
        found = self.dataset(path, kinds)
        if len(found.shape) != len(shape) or any(n not in (None, m) for n, m in zip(shape, found.shape, strict=True)):
            expected = ", ".join("any" if n is None else str(n) for n in shape)
            raise self.error(f"has the shape {found.shape} in {path}, but its header implies ({expected}).")
        if math.prod(found.shape) * found.dtype.itemsize > MAX_ARRAY_BYTES:
            raise self.error(f"is past the limit of {MAX_ARRAY_BYTES:,} bytes in {path}.")
        return found

    def values(self, path: str, shape: tuple[int | None, ...], kinds: str = "iuf") -> NDArray[Any]:
        """Counts or factors, none of them negative."""
        values = self.shaped(path, shape, kinds)[()]
        if values.dtype.kind != "u" and not (np.isfinite(values) & (values >= 0)).all():
            raise self.error(f"holds negative or NaN values in {path}. Export it again.")
        return values

    def _single(self, key: str, kinds: str) -> Any:
        found = self.dataset(f"HeaderData/{key}", kinds)
        if math.prod(found.shape) != 1 or found.dtype.itemsize > _MAX_TEXT_BYTES:
            raise self.error(f"holds more or less than one value in {key}. Export it again.")
        return np.ravel(found[()])[0]

    def integer(self, key: str, default: int | None = None) -> int:
        if default is not None and not self.has(f"HeaderData/{key}"):
            return default
        return int(self._single(key, "iu"))

    def number(self, key: str, default: float | None = None) -> float:
        if default is not None and not self.has(f"HeaderData/{key}"):
            return default
        value = float(f"{self._single(key, 'iuf'):.7g}")
        if not math.isfinite(value):
            raise self.error(f"gives {key} as {value}. Export it again.")
        return value

    def text(self, key: str) -> str:
        """Empty if the header lacks it."""
        if not self.has(f"HeaderData/{key}"):
            return ""
        text = self._single(key, "S").partition(b"\0")[0].decode("latin-1")
        return "".join(filter(str.isprintable, text)).strip()[:64]


@contextmanager
def open_rdf(payload: Payload) -> Iterator[RdfFile]:
    with payload.open() as stream:
        try:
            with h5py.File(stream, "r") as file:
                yield RdfFile(file, payload.path.name)
        except (OSError, KeyError, RuntimeError, ValueError, TypeError, OverflowError) as error:  # h5py raises all six.
            raise InputError(
                f"{payload.path.name} cannot be read as HDF5: it is damaged or was cut short. Export it again."
            ) from error
