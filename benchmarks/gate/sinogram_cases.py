"""The cases of the sparse-sinogram gate study. Each is one simulated scan, and the jobs that are run on it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from benchmarks.gate.sinogram_jobs import Jobs, expected_scan, lesion_counts, scaled, with_counts
from benchmarks.gate.sinogram_layouts import SPARSE_LAYOUTS, WRONG_LAYOUTS, sound_layout
from benchmarks.gate.tally import SOUND, Trial, judged
from sparsepet_clinical import api
from sparsepet_sinogram.anatomy import PROCEDURAL, Anatomy

SCANNER = replace(api.GEOMETRIES["demo"].scanner, name="SparsePET demo, 10 rings", n_rings=10, block=(5, 4))
GEOMETRY = replace(api.GEOMETRIES["demo"], scanner=SCANNER, segments=api.spanned_segments(2, 5))
SUMMED_GEOMETRY = replace(GEOMETRY, segments=api.spanned_segments(5, 7))

MILLIONS_PER_MM = 1.2
"""The full ring's prompts, as `simulate` has them by default: 300 million on the Signa."""
SWEPT_MILLIONS_PER_MM = (0.1, 0.3, 1.2, 3.6)
SWEPT_DIAMETERS_MM = (8, 10, 12, 16)

_STREAM = 3
_AXIAL_SHARE = 0.7
_OTHER_DIAMETERS_MM = (10, 13, 17, 22)


@dataclass(frozen=True)
class Cases:
    """A third of the scans are of `anatomies`, if there are any, and the rest of made-up trunks and heads."""

    seed: int
    anatomies: Sequence[Anatomy] = ()

    def run(self, name: str) -> Iterator[Trial]:
        """`name` is `model-N`, `layout-N` or `sweep-N`."""
        part, number = name.split("-")
        parts = {"model": self._model, "layout": self._layout, "sweep": self._sweep}
        return parts[part](
            int(number), np.random.default_rng([_STREAM, self.seed, list(parts).index(part), int(number)])
        )

    def _phantom(self, index: int, rng: np.random.Generator) -> tuple[str, api.Phantom]:
        choices = self.anatomies if self.anatomies and index % 3 == 2 else PROCEDURAL
        anatomy = choices[int(rng.integers(len(choices)))]
        return anatomy.name, anatomy.phantom(api.fine_grid(GEOMETRY), rng, reshape=True)

    def _model(self, index: int, rng: np.random.Generator) -> Iterator[Trial]:
        """Odd cases have lesions, of which one is erased. In even ones a lesion is invented."""
        anatomy, phantom = self._phantom(index, rng)
        has_lesions, layout = index % 2 == 1, sound_layout(index // 2, SCANNER, rng)
        target = _with_lesions(phantom, rng, [12])
        scanned = _with_lesions(target, rng, _OTHER_DIAMETERS_MM) if has_lesions else phantom
        expected = expected_scan(GEOMETRY, scanned, MILLIONS_PER_MM, rng)
        jobs = Jobs(api.draw_counts(expected, rng, layout))
        conditions: dict[str, str | float] = {
            "anatomy": anatomy,
            "layout": layout.name,
            "lesions": len(scanned.lesions),
        }
        yield judged(SOUND, jobs.run, conditions)
        if layout.name in SPARSE_LAYOUTS:
            lesion = lesion_counts(expected, phantom, target)
            spoilings = (
                {"erased lesion": with_counts(-lesion), "scaled by +10 %": scaled(1.1)}
                if has_lesions
                else {"invented lesion": with_counts(lesion), "scaled by -10 %": scaled(0.9)}
            )
            for kind, spoiling in spoilings.items():
                yield judged(kind, partial(jobs.run, spoiling), conditions)

    def _layout(self, index: int, rng: np.random.Generator) -> Iterator[Trial]:
        anatomy, phantom = self._phantom(index, rng)
        mistake, summed, layouts = WRONG_LAYOUTS[index % len(WRONG_LAYOUTS)]
        true, stated = layouts(SCANNER, rng)
        expected = expected_scan(SUMMED_GEOMETRY if summed else GEOMETRY, phantom, MILLIONS_PER_MM, rng)
        scan = replace(api.draw_counts(expected, rng, true), layout=stated)
        sinogram = "span 5" if summed else "span 2"
        conditions = {"anatomy": anatomy, "mistake": mistake, "sinogram": sinogram, "layout": true.name}
        yield judged("wrong layout", Jobs(scan).run, conditions)

    def _sweep(self, index: int, rng: np.random.Generator) -> Iterator[Trial]:
        """A lesion of each size is erased in turn, and one of each size invented."""
        index, level = divmod(index, len(SWEPT_MILLIONS_PER_MM))
        anatomy, phantom = self._phantom(index, rng)
        steps = [phantom]
        for diameter_mm in SWEPT_DIAMETERS_MM * 2:
            steps.append(_with_lesions(steps[-1], rng, [diameter_mm]))
        expected = expected_scan(GEOMETRY, steps[len(SWEPT_DIAMETERS_MM)], SWEPT_MILLIONS_PER_MM[level], rng)
        jobs = Jobs(api.draw_counts(expected, rng, api.parse_layout("chessboard:1x1", SCANNER)))
        conditions: dict[str, str | float] = {"anatomy": anatomy, "M/mm": SWEPT_MILLIONS_PER_MM[level]}
        yield judged(SOUND, jobs.run, conditions | {"mm": 0})
        for step, diameter_mm in enumerate(SWEPT_DIAMETERS_MM * 2):
            if len(steps[step + 1].lesions) > len(steps[step].lesions):
                lesion, is_real = lesion_counts(expected, *steps[step : step + 2]), step < len(SWEPT_DIAMETERS_MM)
                job = partial(jobs.run, with_counts(-lesion if is_real else lesion))
                yield judged("erased" if is_real else "invented", job, conditions | {"mm": diameter_mm})


def _with_lesions(phantom: api.Phantom, rng: np.random.Generator, diameters_mm: Sequence[float]) -> api.Phantom:
    return api.with_lesions(phantom, rng, diameters_mm, [4], axial_share=_AXIAL_SHARE)
