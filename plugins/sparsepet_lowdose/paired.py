"""Paired scans: a subject's study again, with the same noise and with lesions or MR findings added."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from sparsepet_clinical import api
from sparsepet_clinical.api import Volume
from sparsepet_clinical.plugin import InputError
from sparsepet_lowdose.cohort import PAIR_NAME
from sparsepet_lowdose.lesions import Sphere
from sparsepet_lowdose.study import MR_CHANNELS, Study


@dataclass(frozen=True, eq=False)
class Pair:
    """`images` holds only what differs from the subject's own scans."""

    spheres: list[Sphere]
    images: Mapping[str, Volume]

    def applied_to(self, study: Study) -> Study:
        mr = {channel: self.images.get(channel, image) for channel, image in study.mr.items()}
        return replace(study, low=self.images.get("low", study.low), mr=mr)

    def effects(self, before: Volume, after: Volume, noise_free: Volume) -> Iterator[tuple[Sphere, float]]:
        """In %: for a lesion, the share of its noise-free contrast that shows; for a finding, the change in PET."""
        for sphere in self.spheres:
            change = sphere.mean(after) - sphere.mean(before)
            true = (
                sphere.mean(before)
                if sphere.ratio == 1
                else sphere.mean(self.images["noise_free"]) - sphere.mean(noise_free)
            )
            yield sphere, 100 * change / true


def read_pairs(folder: Path) -> Iterator[Pair]:
    for path in sorted(folder.glob(f"*/{PAIR_NAME}")):
        try:
            spheres = [Sphere(**sphere) for sphere in json.loads(path.read_bytes())["spheres"]]
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{path} is damaged. Simulate the cohort again.") from None
        names = MR_CHANNELS if all(sphere.ratio == 1 for sphere in spheres) else ("low", "noise_free")
        yield Pair(spheres, {name: api.read_nifti(path.with_name(f"{name}.nii.gz")) for name in names})
