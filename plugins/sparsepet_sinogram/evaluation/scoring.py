"""Scoring one subject by every method, at several count levels that share its simulation and references."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sparsepet_clinical import api
from sparsepet_clinical.plugin import InputError, Progress, no_progress
from sparsepet_sinogram.anatomy import Anatomy
from sparsepet_sinogram.evaluation.methods import FULL_RING, MATCHED, NO_NETWORK, RESTORED, fillers
from sparsepet_sinogram.evaluation.record import Record, Samples, level_name
from sparsepet_sinogram.evaluation.similarity import similarity
from sparsepet_sinogram.evaluation.subject import Subject
from sparsepet_sinogram.evaluation.truth import Image, Measures, Truth
from sparsepet_sinogram.model import Restorer
from sparsepet_sinogram.reconstruction import measured_slices
from sparsepet_sinogram.restore import Guide, make_guide
from sparsepet_sinogram.settings import EvaluateSettings
from sparsepet_sinogram.simulate import UNSEEN_STREAM, geometry_of
from sparsepet_sinogram.terms import Terms

_LEAST_COUNTS = 1000
# Eight scans give the paper's 100,000.
_PIXELS_PER_SCAN = 12_500


class Scorer:
    """What all scans share: the scanner, its projector, and `restorers` by their methods' names."""

    def __init__(self, settings: EvaluateSettings, restorers: Mapping[str, Restorer]) -> None:
        self.settings, self.restorers, self.device = settings, restorers, api.choose_device(settings.device)
        self.geometry = geometry_of(settings.scanner)
        self.layout = api.parse_layout(settings.layout, self.geometry.scanner)
        self.methods = [*dict.fromkeys([*(name.replace("-", " ") for name in settings.methods), *restorers])]
        self.fillers = {name: fill for name, fill in fillers(restorers).items() if name in self.methods}
        self._last: Guide | None = None

    def guide(self, scan: api.SparseScan) -> Guide:
        self._last = make_guide(scan, self.device, no_progress, like=self._last)
        return self._last

    @property
    def last_guide(self) -> Guide:
        assert self._last is not None
        return self._last

    def is_paired(self, index: int) -> bool:
        return self.settings.paired_scans is None or index < self.settings.paired_scans

    def score(
        self, index: int, anatomy: Anatomy, levels: Sequence[float], progress: Progress
    ) -> Iterator[tuple[Record, Samples]]:
        """A level's scores do not depend on which others are asked for."""
        seed, title = [UNSEEN_STREAM, self.settings.seed, index], f"Scan {index + 1} of {self.settings.n_scans}"
        progress(f"{title}: simulating", 0, 1)
        rng, paired = np.random.default_rng(seed), self.is_paired(index)
        subject = Subject.of(anatomy, self.geometry, self.settings.lesions, rng, self.device, paired=paired)
        full_ring = _FullRing(subject, self)
        for prompts in levels:
            stage = f"{title}: scoring at {level_name(prompts)} prompts"
            trial = _Trial(full_ring, self, prompts, np.random.default_rng([*seed, round(prompts)]))
            notes = trial.run(paired, partial(progress, stage))
            scores = {name: trial.scores[name] for name in self.methods}
            record = Record(
                scan=index + 1, prompts=prompts, anatomy=anatomy.name, paired=paired, scores=scores, notes=notes
            )
            yield record, trial.samples


class _FullRing:
    """Reconstructions with a subject's full-ring factors, which differ between levels by a number alone."""

    def __init__(self, subject: Subject, scorer: Scorer) -> None:
        self.subject, self._scorer, self._protocol = subject, scorer, api.default_protocol(scorer.geometry)

    @cached_property
    def _sensitivities(self) -> list[Tensor]:
        return api.subset_sensitivities(self._scorer.last_guide.projector, self.subject.factors)

    def unfiltered(self, terms: Terms, scale: float = 1.0) -> Tensor:
        """OSEM, where the factors are expected to be `scale` times the subject's."""
        own = (plane * scale for plane in torch.from_numpy(self.subject.factors))
        shared = all(map(torch.equal, terms[1].cpu(), own))
        sensitivities = [each * scale for each in self._sensitivities] if shared else None
        iterations = self._protocol.iterations
        return api.osem(self._scorer.last_guide.projector, *terms, iterations=iterations, sensitivities=sensitivities)

    @cached_property
    def truth(self) -> Truth:
        unfiltered = self.unfiltered(_terms(self.subject.expected))
        guide, filter_mm = self._scorer.last_guide, self._protocol.filter_mm
        return Truth(self.subject.phantom, guide.projector.grid, unfiltered, filter_mm, measured_slices(guide.image))

    @cached_property
    def true_change(self) -> Image:
        """What the lesions add to the reference."""
        healthy = self.unfiltered((self.subject.healthy_prompts(), *_terms(self.subject.expected)[1:]))
        return self.truth.reference - self.truth.filtered(healthy)


def _terms(scan: api.Acquisition) -> Terms:
    return torch.as_tensor(scan.prompts), torch.as_tensor(scan.factors), torch.as_tensor(scan.additive)


class _Trial:
    """One full-ring scan, the sparse scan that is thinned from it, and what each method makes of that."""

    def __init__(self, full_ring: _FullRing, scorer: Scorer, prompts: float, rng: np.random.Generator) -> None:
        self._full_ring, self._scorer, self._prompts = full_ring, scorer, prompts
        self._noise, self._sampling = rng.spawn(2)
        self._scale, self._matching_mm = full_ring.subject.scale(prompts), 0.0
        self.scores: dict[str, Measures] = {}
        self.samples: Samples = {}

    def run(self, paired: bool, progress: Callable[[int, int], None]) -> list[str]:
        """Fill `scores` and `samples`, and return notes."""
        scorer, full_ring = self._scorer, self._full_ring
        n_steps = 1 + len(scorer.fillers) + paired
        progress(0, n_steps)
        original = full_ring.subject.scan(self._prompts, self._noise)
        scan = api.resolve_scan(api.thin(original, scorer.layout, 1, self._noise), scorer.layout)
        if scan.prompts.sum() < _LEAST_COUNTS:
            raise InputError(f"{self._prompts:g} prompts leave under {_LEAST_COUNTS:,} counts to score. Ask for more.")
        guide = scorer.guide(scan)
        truth, planes = full_ring.truth, self._planes(scan)
        images = {FULL_RING: self._image(_terms(original)), NO_NETWORK: truth.filtered(guide.image)}
        sinograms = {FULL_RING: original.prompts[planes]}
        del original
        for done, (name, fill) in enumerate(scorer.fillers.items(), start=1):
            progress(done, n_steps)
            terms = fill(scan, guide)
            sinograms[name], images[name] = terms[0][planes].cpu().numpy(), self._image(terms)
            del terms
        if MATCHED in scorer.methods:
            self._matching_mm = truth.matching_filter_mm(guide.image, images[RESTORED])
            images[MATCHED] = truth.filtered(guide.image, self._matching_mm)
        images = {name: images[name] for name in (FULL_RING, *scorer.methods)}
        self.scores = {name: truth.scores(image) for name, image in images.items()}
        if MATCHED in images:
            self.scores[MATCHED]["filter, mm"] = [self._matching_mm]
        self._compare_sinograms(sinograms, scan.fraction[planes] < 1)
        self._compare_images(images, truth)
        objections = {name: each.objection(scan) for name, each in scorer.restorers.items()}
        if paired:
            progress(n_steps - 1, n_steps)
            self._score_contrast(scan, images)
        return [f"`process` would not run the model of {name}: {why}." for name, why in objections.items() if why]

    def _image(self, terms: Terms) -> Image:
        return self._full_ring.truth.filtered(self._full_ring.unfiltered(terms, self._scale))

    def _planes(self, scan: api.SparseScan) -> list[int]:
        """Two central planes for the pictures, and then a sample of those that lack lines."""
        lacking = np.flatnonzero(scan.fraction.min(axis=(1, 2)) < 1)
        ring = scan.geometry.scanner.n_rings // 2
        central = scan.geometry.plane_of_rings[ring, [ring, ring - 1]].clip(min=0)
        return [*central.tolist(), *self._sampling.permutation(lacking)[: self._scorer.settings.planes].tolist()]

    def _compare_sinograms(self, sinograms: Samples, lacking: NDArray[np.bool_]) -> None:
        self.samples |= {f"planes/{name}": planes[:2] for name, planes in sinograms.items()}
        if lacking[2:].any():
            scored = {name: planes[2:] for name, planes in sinograms.items()}
            self._compare("sinogram", scored, np.ones_like(lacking[2:]), lacking[2:])

    def _compare_images(self, images: Samples, truth: Truth) -> None:
        """In units of the body's mean. The pictures cut through the smallest of the brightest lesions."""
        lesion = min(truth.phantom.lesions, key=lambda each: (-each.ratio, each.diameter_mm), default=None)
        cut = np.abs(truth.grid.axes_mm[0] - (lesion.centre_mm[0] if lesion else 0)).argmin()
        unit = truth.reference[truth.body].mean()
        scaled = {name: image / unit for name, image in images.items()}
        self._compare("image", scaled, truth.body, truth.body)
        for name, image in {"reference": truth.reference / unit, "body": truth.body, **scaled}.items():
            self.samples[f"slice/{name}"] = image[cut].astype(np.float32)

    def _compare(self, domain: str, arrays: Samples, region: NDArray[np.bool_], scored: NDArray[np.bool_]) -> None:
        inside = np.flatnonzero(region)
        pixels = self._sampling.choice(inside, min(_PIXELS_PER_SCAN, len(inside)), replace=False)
        for name, found in arrays.items():
            self.samples[f"{domain}/{name}"] = found.ravel()[pixels]
            if name != FULL_RING:
                self.scores[name] |= similarity(domain, found, arrays[FULL_RING], region, scored)

    def _score_contrast(self, scan: api.SparseScan, images: Samples) -> None:
        """Take the lesions' counts out of `scan`, which keeps the rest of its noise, and reconstruct again."""
        scorer, truth, true_change = self._scorer, self._full_ring.truth, self._full_ring.true_change
        self._full_ring.subject.remove_lesion_counts(scan.prompts, self._noise)
        guide = scorer.guide(scan)
        healthy = {NO_NETWORK: truth.filtered(guide.image), MATCHED: truth.filtered(guide.image, self._matching_mm)}
        healthy |= {name: self._image(scorer.fillers[name](scan, guide)) for name in scorer.restorers}
        for name in healthy.keys() & images.keys():
            self.scores[name] |= truth.contrast_kept(images[name] - healthy[name], true_change)
