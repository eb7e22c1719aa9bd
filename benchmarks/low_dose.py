"""low-dose

A simulated head, with the shipped model. The peer is the published method in NumPy and SPAMS, timed on 500 voxels on
one core and credited with perfect scaling. Prediction leaves out registration. A whole study is `process`, from DICOM
to DICOM with QA and reports.
"""

import os
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from pydicom import Dataset

from benchmarks.measure import COMMAND, Row, median_seconds, report, time_command
from benchmarks.plain_msr import PlainCoder, spams_weights
from sparsepet_clinical import api
from sparsepet_clinical.demo.image_series import write_image_study
from sparsepet_lowdose.coding import n_threads
from sparsepet_lowdose.elastic_net import LANES, solve
from sparsepet_lowdose.model import LowDoseModel
from sparsepet_lowdose.paper import PAPER_CODING, Coder
from sparsepet_lowdose.restore import Aligned, align, on_pet_grid, predict_default, predict_paper
from sparsepet_lowdose.settings import RunSettings, SimulateSettings
from sparsepet_lowdose.simulated_subject import SimulatedSubject
from sparsepet_lowdose.study import Study

N_SAMPLED = 500


def time_peer(aligned: Aligned, model: LowDoseModel) -> tuple[float, np.ndarray, np.ndarray, float]:
    """Seconds a voxel, the voxels, the first layer's values there, and our solver's worst excess objective."""
    brain, mr = aligned.brain, {channel: found.image for channel, found in aligned.anatomy.items()}
    coder = Coder(model.layers, list(mr))
    peer = PlainCoder(coder.features(0, brain.pet.values, mr, brain.mask), coder.dictionary(0), model.layers.standard)
    voxels = np.random.default_rng(0).choice(np.argwhere(brain.mask), N_SAMPLED, replace=False)
    start = time.perf_counter()
    values = np.array([peer.predict(*voxel) for voxel in voxels])
    seconds = (time.perf_counter() - start) / N_SAMPLED

    excess = []
    for voxel in voxels:
        atoms, signal, _ = peer.problem(*voxel)
        flat, starts = np.pad(atoms.ravel(), (0, LANES)), np.arange(len(atoms), dtype=np.int32) * signal.size
        used, weights, _ = solve(
            flat.astype(np.float32), starts, signal.astype(np.float32), 0.1, 0.01, PAPER_CODING.tolerance
        )
        ours, theirs = (
            np.sum((signal - alpha @ chosen) ** 2) + 0.1 * alpha.sum() + 0.01 * alpha @ alpha
            for alpha, chosen in ((weights, atoms[used]), (spams_weights(atoms, signal), atoms))
        )
        excess.append(ours / theirs - 1)
    return seconds, voxels, values, max(excess)


def time_study(study: Study) -> None:
    identity = Dataset()
    identity.PatientID, identity.StudyInstanceUID, identity.PatientWeight = "BENCHMARK", "1.2.3", 70
    volumes = {api.SeriesKind(name): volume for name, volume in {"pet": study.low, **study.mr}.items()}
    with tempfile.TemporaryDirectory() as folder:
        write_image_study(Path(folder, "in"), volumes, identity)
        environment = os.environ | {"NUMBA_CACHE_DIR": f"{folder}/cache"}
        for out, work in enumerate(("The first study after installing, which compiles", "A whole study")):
            command: list[str | Path] = [COMMAND, "process", "in", "--out", str(out)]
            report(Row(work, *time_command(command, cwd=folder, env=environment)))


def main() -> None:
    labels = api.read_nifti(Path(sys.argv[1])) if len(sys.argv) > 1 else None
    subject = SimulatedSubject(labels, SimulateSettings(seed=9), 0)
    study, model = Study(subject.low_dose(), subject.mr()), LowDoseModel(RunSettings().model_folder)
    time_study(study)
    aligned = align(study, model)
    n_voxels = aligned.brain.mask.sum()
    voxel_s, voxels, values, excess = time_peer(aligned, model)
    peer_s = voxel_s * n_voxels * model.properties.paper_layers / n_threads()
    against = partial(Row, peer="NumPy and SPAMS", peer_seconds=peer_s)

    predict_default(aligned, model)  # Loads the compiled code.
    [seconds] = median_seconds([lambda: on_pet_grid(predict_default(aligned, model), aligned)])
    report(against(f"Predicting {n_voxels:,} voxels", seconds))
    start = time.perf_counter()
    layers = list(predict_paper(aligned, model))
    on_pet_grid(layers[-1], aligned)
    seconds = time.perf_counter() - start
    difference = np.abs(layers[0].image[*voxels.T] - values).max()
    note = f"Objective within {100 * excess:.4f} % of SPAMS's, and layer 1 within {100 * difference:.2f} %"
    report(against("The same with `preset=paper`", seconds, note=note))


if __name__ == "__main__":
    main()
