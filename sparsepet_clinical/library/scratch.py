"""Files that live as long as the objects that need them."""

import shutil
import tempfile
import weakref
from pathlib import Path
from typing import Self


class Scratch:
    """A private temporary folder, removed with the last reference to this object or when Python ends."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="sparsepet-"))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)

    def __deepcopy__(self, memo: object) -> Self:
        return self
