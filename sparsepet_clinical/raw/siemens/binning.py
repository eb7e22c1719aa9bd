"""Counting a list's events into a span-11 sinogram, on two threads."""

import math
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.raw.interfile import Header
from sparsepet_clinical.raw.record import recorded_layout
from sparsepet_clinical.raw.siemens.events import add_counts, address_tables, decode
from sparsepet_clinical.raw.siemens.tags import Words
from sparsepet_clinical.tomography.acquisition import Acquisition
from sparsepet_clinical.tomography.corrections.randoms import fit_crystal_randoms
from sparsepet_clinical.tomography.geometry import GEOMETRIES
from sparsepet_clinical.tomography.scanner import MMR

_GEOMETRY = GEOMETRIES["mmr"]


class Binner:
    """While the caller's thread decodes one piece of the list, `helper` adds the last one's prompts to the sinogram."""

    def __init__(self, header: Header, helper: ThreadPoolExecutor) -> None:
        self._header, self._helper = header, helper
        self._adding: Future[None] | None = None
        self._prompts = np.zeros(math.prod(_GEOMETRY.shape), np.float32)
        self._fans = np.zeros((2, MMR.n_rings * MMR.n_crystals))
        self._n_prompts = 0

    def add(self, words: Words) -> None:
        fans, bins = np.zeros(self._fans.shape, np.uint32), np.empty_like(words)
        if (n_prompts := decode(words, *address_tables(), fans, bins)) < 0:
            name = self._header.data_path.name
            raise InputError(f"{name} holds events outside the sinogram: it is damaged or not list mode.")
        self._fans += fans
        self._n_prompts += n_prompts
        self._wait()
        self._adding = self._helper.submit(add_counts, bins[:n_prompts], self._prompts)

    def _wait(self) -> None:
        if self._adding:
            self._adding.result()

    def scan(self) -> Acquisition:
        """The events so far. A list without delayeds has no randoms estimate, which is not one of zero."""
        self._wait()
        if not self._n_prompts:
            raise InputError(f"{self._header.data_path.name} holds no prompts.")
        delayeds, prompts = self._fans.reshape(2, MMR.n_rings, -1)
        return Acquisition(
            geometry=_GEOMETRY,
            prompts=self._prompts.reshape(_GEOMETRY.shape),
            layout=recorded_layout(self._header, MMR),
            crystal_counts=delayeds + prompts,
            crystal_randoms=fit_crystal_randoms(_GEOMETRY, delayeds) if delayeds.any() else None,
        )
