"""`train sparse-sinogram --set preset=paper`: cross-validation by patient."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from pathlib import Path

import numpy as np

from sparsepet_clinical import api
from sparsepet_clinical.plugin import InputError, Progress
from sparsepet_sinogram.checkpoint import Checkpoint
from sparsepet_sinogram.coverage import Coverage
from sparsepet_sinogram.loss_plot import PLOT_NAME
from sparsepet_sinogram.paper.fit import best_network, fit, scores
from sparsepet_sinogram.paper.patients import LAYOUT, Source, colours, count_folds, find_sources, split
from sparsepet_sinogram.paper.planes import Planes, save_scan
from sparsepet_sinogram.paper.records import FOLD_NAME, SCAN_NAME, WEIGHTS_NAME, FoldRecord, ScanRecord
from sparsepet_sinogram.paper.restorer import pattern_digest
from sparsepet_sinogram.simulate import TRAINING_STREAM
from sparsepet_sinogram.sources import Sources


def train(given: Sources, out: Path, progress: Progress) -> str:
    settings = given.settings
    sources = find_sources(given, api.choose_device(settings.device))
    n_folds = count_folds(sources, settings.folds)
    if settings.fold is not None and settings.fold > n_folds:
        raise InputError(f"There is no fold {settings.fold}: the patients make {n_folds}.")
    checkpoint = Checkpoint.open(out, given)

    folders, scans = [out / "examples" / f"scan-{index + 1:04}" for index in range(len(sources))], []
    for index, (source, folder) in enumerate(zip(sources, folders, strict=True)):
        progress("Preparing scans", index, len(sources))
        if not folder.exists():
            _prepare(
                source,
                settings.layout or LAYOUT,
                np.random.default_rng([TRAINING_STREAM, settings.seed, index]),
                folder,
            )
        scans.append(ScanRecord.read(folder / SCAN_NAME))
        if scans[-1].coverage.samplings != scans[0].coverage.samplings:
            raise InputError(
                f"preset=paper trains for one scanner and sinogram, and scan {index + 1} differs from scan 1."
            )
    checkpoint.simulated = all(scan.simulated for scan in scans)
    checkpoint.write(out)

    lines = []
    for number in [settings.fold] if settings.fold else range(1, n_folds + 1):
        folder = out / f"fold-{number:02}"
        if not (folder / FOLD_NAME).exists():
            folder.mkdir(exist_ok=True)
            checkpoint.write(folder)
            _train_fold(checkpoint, number, split(sources, n_folds, number), folders, scans, folder, progress)
        fold = FoldRecord.read(folder / FOLD_NAME)
        lines.append(
            f"Fold {number}: best at epoch {fold.best_epoch} of {fold.epochs}. On its test patients, SSIM is "
            f"{fold.test_ssim:.3f} and MAE {fold.test_mae:.3f} counts. See {folder / PLOT_NAME}"
        )
    return "\n".join([*lines, f"Next: export-onnx {out} --out DIR"])


def _prepare(source: Source, layout_name: str, rng: np.random.Generator, folder: Path) -> None:
    full, simulated = source.make(rng)
    counts, sparse = api.Acquisition(geometry=full.geometry, prompts=full.prompts), []
    for layout in colours(layout_name, full.geometry.scanner):
        fraction = layout.measured_fraction(full.geometry)
        if fraction.min() == 1 or not fraction.any(axis=(1, 2)).all():
            raise InputError(
                f"The layout {layout.name} misses no line, or empties whole planes. "
                "The paper's network restores a plane from what is left of it."
            )
        sparse.append(replace(full, prompts=api.thin(counts, layout, 1, rng).prompts, fraction=fraction))
    record = ScanRecord(
        coverage=reduce(Coverage.union, map(Coverage.of, sparse)),
        patterns=[pattern_digest(scan) for scan in sparse],
        simulated=simulated,
        n_planes=full.geometry.n_planes,
    )
    with api.staged_folder(folder) as staged:
        save_scan(staged, counts, sparse)
        record.write(staged / SCAN_NAME)


def _train_fold(
    checkpoint: Checkpoint,
    number: int,
    roles: tuple[list[int], list[int], list[int]],
    folders: Sequence[Path],
    scans: Sequence[ScanRecord],
    out: Path,
    progress: Progress,
) -> None:
    settings, first = checkpoint.settings, scans[0]
    training, validation, test = (
        Planes([folders[i] for i in role], len(first.patterns), first.n_planes) for role in roles
    )
    history = fit(training, validation, out / WEIGHTS_NAME, number, settings, progress)
    network = best_network(out / WEIGHTS_NAME, settings.width).to(api.choose_device(settings.device))
    test_ssim, test_mae = scores(network, test, settings.batch_size, partial(progress, f"Fold {number}: testing"))
    training_scans, validation_scans, test_scans = ([index + 1 for index in role] for role in roles)
    FoldRecord(
        coverage=reduce(Coverage.union, (scans[index].coverage for index in roles[0])),
        patterns=first.patterns,
        simulated=checkpoint.simulated,
        fold=number,
        training_scans=training_scans,
        validation_scans=validation_scans,
        test_scans=test_scans,
        epochs=len(history.validation),
        best_epoch=history.best_epoch,
        validation_loss=min(history.validation),
        test_ssim=test_ssim,
        test_mae=test_mae,
    ).write(out / FOLD_NAME)
