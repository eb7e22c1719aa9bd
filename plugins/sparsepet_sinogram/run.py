"""The plugin's job: reconstruct the bed positions one at a time, then scale, place and join them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from sparsepet_clinical import api
from sparsepet_clinical.plugin import Image, Input, InputError, Limits, Metric, Progress, Purpose, Result
from sparsepet_sinogram.bed import BedImages, reconstruct_bed
from sparsepet_sinogram.checks.names import METRIC_NAMES
from sparsepet_sinogram.checks.report import Report, merged
from sparsepet_sinogram.scaling import clock_fault, scaling
from sparsepet_sinogram.settings import RunSettings
from sparsepet_sinogram.stitch import Stitcher
from sparsepet_sinogram.study import Study


def run(inputs: Mapping[str, Input], settings: RunSettings, progress: Progress) -> Result:
    emission, study, beds = inputs["emission"], None, []
    is_ours = not isinstance(emission.data, api.Acquisition)
    for number, bed in enumerate(emission.beds, 1):
        label = f"Bed {number} of {len(emission.beds)}: " if len(emission.beds) > 1 else ""
        try:
            scan = bed.load()
            study = study or Study(scan, inputs, settings)
            scan = study.completed(scan)
            beds.append(reconstruct_bed(scan, settings, partial(_labelled, progress, label), overwrite=is_ours))
            del scan
        except InputError as error:
            if label:
                raise InputError(f"{label}{error}") from None
            raise
    assert study is not None
    return _joined(beds, study)


def _labelled(progress: Progress, label: str, stage: str, done: int, total: int) -> None:
    progress(label + stage, done, total)


def _joined(beds: Sequence[BedImages], study: Study) -> Result:
    if untimed := clock_fault([bed.info for bed in beds]):
        beds = [replace(bed, info=replace(bed.info, start=None)) for bed in beds]
    claims = api.quantify(study.record, study.scanner, [(bed.info, bed.conditions) for bed in beds])
    scale = scaling([bed.info for bed in beds], claims.factor)
    transforms = [study.placement.to_patient(bed.info.bed_mm) for bed in beds]

    def placed(volumes: Sequence[api.Volume]) -> list[api.Volume]:
        return [
            api.in_patient(api.Volume(volume.values * factor, volume.affine, scale.units), transform)
            for volume, factor, transform in zip(volumes, scale.factors, transforms, strict=True)
        ]

    plain = placed([bed.plain for bed in beds])
    # A bed's counts for the same activity are its sensitivity over its factor.
    weights = [
        bed.sensitivity[:: round(transform[2, 2])] / factor
        for bed, factor, transform in zip(beds, scale.factors, transforms, strict=True)
    ]
    stitcher, report = Stitcher(plain, weights), merged([bed.report for bed in beds])
    _check_overlaps(stitcher, plain, report)

    times = [time for bed in beds if (time := scale.time_of(bed.info))]
    common = _common_corrections(beds, report)
    series = partial(
        Image,
        corrections=(*common, *["DECY"] * bool(scale.reference), *["DCAL"] * bool(claims.factor)),
        decay_reference=scale.reference,
        times=tuple(times[n] for n in stitcher.heaviest) if len(times) == len(beds) else (),
    )
    filled = next((bed for bed in beds if bed.restored), None)
    images = [
        series(
            name="no-network",
            volume=stitcher.joined(plain),
            purpose=Purpose.FALLBACK if filled else Purpose.RESULT,
            description="PET OSEM, no network",
            method=beds[0].method,
        )
    ]
    if filled:
        restored = series(
            name="restored",
            volume=stitcher.joined(placed([bed.restored or bed.plain for bed in beds])),
            purpose=Purpose.RESULT,
            description="PET U-Net restored" if filled.model else "PET interpolated",
            method=f"{'U-Net' if filled.model else 'Interpolation'}, {filled.method}",
            learned=filled.model is not None,
        )
        images.insert(0, restored)

    tests = [bed.report.significance for bed in beds]
    if significance := min(filter(None, tests), key=lambda test: test.threshold, default=None):
        scores = [api.in_patient(test.scores, to) if test else None for test, to in zip(tests, transforms, strict=True)]
        significance = replace(significance, scores=stitcher.strongest(scores))
    shown = filled or beds[0]
    return Result(
        images=tuple(images),
        metrics=tuple(sorted(report.metrics, key=lambda metric: METRIC_NAMES.index(metric.name))),
        figures=report.figures,
        significance=significance,
        model=shown.model,
        details=shown.details | {"position": study.position.value, "bed_positions": len(beds)},
        notes=(*report.notes, *study.placement.notes, *claims.notes),
        warnings=(*study.warnings, *report.warnings, *claims.warnings, *filter(None, [untimed]), *scale.warnings),
        orientation=study.orientation,
    )


def _common_corrections(beds: Sequence[BedImages], report: Report) -> list[str]:
    """Those of every bed. Beds that differ in norm or attenuation differ severalfold, and make no image."""
    common = []
    for term in dict.fromkeys(term for bed in beds for term in bed.conditions.corrections):
        without = ", ".join(str(n) for n, bed in enumerate(beds, 1) if term not in bed.conditions.corrections)
        if not without:
            common.append(term)
        elif name := {"NORM": "norm", "ATTN": "attenuation map"}.get(term):
            raise InputError(f"Only some beds have their {name}, so they cannot be joined. Give it for bed {without}.")
        else:
            report.warnings.append(
                f"Uptake cannot be compared between beds: bed {without} lacks the correction {term}."
            )
    return common


def _check_overlaps(stitcher: Stitcher, plain: Sequence[api.Volume], report: Report) -> None:
    if stitcher.gap_mm:
        report.warnings.append(f"No bed measured {stitcher.gap_mm:.0f} mm of the length. Those slices are zero.")
    if differences := stitcher.disagreements(plain):
        meaning = "How far two beds typically differ in the tissue that both saw: motion, or a wrong order or scale."
        limits = Limits(warn_above=10, fail_above=25)
        report.metrics.append(Metric("overlap_difference", 100 * max(differences), "%", meaning, limits))
