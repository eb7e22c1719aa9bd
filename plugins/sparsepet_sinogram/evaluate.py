"""`evaluate sparse-sinogram`: every method scored on simulated scans of anatomy that training never saw."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from sparsepet_clinical.plugin import Progress
from sparsepet_sinogram.anatomy import PROCEDURAL, find_anatomies
from sparsepet_sinogram.evaluation.level import Level
from sparsepet_sinogram.evaluation.methods import RESTORED
from sparsepet_sinogram.evaluation.record import Plan, Record
from sparsepet_sinogram.evaluation.scoring import Scorer
from sparsepet_sinogram.evaluation.summary import SUMMARY_NAME, printed, write_summary
from sparsepet_sinogram.model import load_restorer
from sparsepet_sinogram.settings import EvaluateSettings
from sparsepet_sinogram.simulate import usual_prompts

# A rerun may change these. Models are compared by their digests.
_FREE_SETTINGS = {"n_scans", "prompts", "paired_scans", "device", "model", "models"}
_USUAL_SCANS = 4


def evaluate(inputs: Sequence[Path], out: Path, settings: EvaluateSettings, progress: Progress) -> str:
    progress("Reading the anatomy", 0, 1)
    found = find_anatomies(inputs)
    n_scans = settings.n_scans or max(len(found), _USUAL_SCANS)
    settings = settings.model_copy(update={"n_scans": n_scans})
    folders: dict[str, Path | None] = {RESTORED: settings.model} if RESTORED in settings.methods else {}
    folders |= {f"model {number}": folder for number, folder in enumerate(settings.models, start=2)}
    scorer = Scorer(settings, {name: load_restorer(folder, settings.device) for name, folder in folders.items()})
    Plan(
        settings=settings.model_dump(mode="json", exclude=_FREE_SETTINGS),
        models={name: restorer.model.sha256 for name, restorer in scorer.restorers.items()},
        inputs_sha256=hashlib.sha256(repr([path.resolve() for path in inputs]).encode()).hexdigest(),
    ).open(out)
    if found:
        out.chmod(0o700)

    records: dict[float, list[Record]] = {level: [] for level in settings.prompts or [usual_prompts(scorer.geometry)]}
    levels = [Level(out, each) for each in records.values()]
    title = f"sparse-sinogram: {scorer.geometry.scanner.name}, {scorer.layout.name}"
    for index in range(n_scans):
        for prompts, finished in records.items():
            if (record := Record.read(out, index + 1, prompts)) and record.paired >= scorer.is_paired(index):
                finished.append(record)
        if lacking := [prompts for prompts, finished in records.items() if len(finished) == index]:
            anatomy = found[index] if index < len(found) else PROCEDURAL[(index - len(found)) % len(PROCEDURAL)]
            for record, samples in scorer.score(index, anatomy, lacking, progress):
                record.write(out, samples)
                records[record.prompts].append(record)
            # Often at first and then seldom, so that summing up never outgrows the scoring.
            if (index + 1) % (index // 20 + 1) == 0:
                write_summary(levels, title, out, with_plots=False)
    progress("Plotting", 0, 1)
    write_summary(levels, title, out, with_plots=True)
    ending = f"Each score is in {out / 'scores.csv'}. Tests, intervals and plots: {out / SUMMARY_NAME}"
    unused = [f"Only {n_scans} of the inputs' {len(found)} anatomies were scored."] * (n_scans < len(found))
    return "\n\n".join([*map(printed, levels), *unused, ending])
