"""The low-dose plugin against NumPy selection plus SPAMS, and a whole study through the command line.

    python -m benchmarks.low_dose [LABEL_MAP.nii.gz]

The peer is timed on a sample of voxels on one core, and credited with perfect scaling to all of them.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from pydicom import Dataset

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


def time_command(study: Study) -> None:
    """DICOM to DICOM in a new process: once with numba's cache empty, as after an install, then again."""
    identity = Dataset()
    identity.PatientID, identity.StudyInstanceUID, identity.PatientWeight = "BENCHMARK", "1.2.3", 70
    volumes = {api.SeriesKind(name): volume for name, volume in {"pet": study.low, **study.mr}.items()}
    with tempfile.TemporaryDirectory() as folder:
        write_image_study(Path(folder, "in"), volumes, identity)
        for run in ("first", "later"):
            command = [str(Path(sys.executable).with_name("sparsepet-clinical")), "process", "in", "--out", run]
            start = time.perf_counter()
            child = subprocess.Popen(
                command,
                cwd=folder,
                env=os.environ | {"NUMBA_CACHE_DIR": f"{folder}/cache"},
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            peak_kb = 0
            while child.poll() is None:
                peak_kb = max(peak_kb, _peak_kb(child.pid))
                time.sleep(0.1)
            if child.returncode:
                raise SystemExit(f"process ended with status {child.returncode}.")
            print(f"Whole study, {run} run: {time.perf_counter() - start:.1f} s, {peak_kb / 1e6:.2f} GB")


def _peak_kb(pid: int) -> int:
    """From Linux's /proc, because a child's rusage starts from the size of its parent."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return max((int(line.split()[1]) for line in lines if line.startswith("VmHWM")), default=0)


def main() -> None:
    labels = api.read_nifti(Path(sys.argv[1])) if len(sys.argv) > 1 else None
    subject = SimulatedSubject(labels, SimulateSettings(seed=9), 0)
    study, model = Study(subject.low_dose(), subject.mr()), LowDoseModel(RunSettings().model_folder)
    time_command(study)
    aligned = align(study, model)
    n_voxels, n_layers = aligned.brain.mask.sum(), model.properties.paper_layers
    voxel_s, voxels, values, excess = time_peer(aligned, model)
    peer_s = voxel_s * n_voxels * n_layers / n_threads()
    print(f"{n_voxels:,} voxels, {model.properties.n_subjects} subjects, {n_layers} layers, {n_threads()} cores")
    print(f"NumPy + SPAMS: {1000 * voxel_s:.1f} ms a voxel, so {peer_s:.0f} s")
    print(f"Solver: objective at most {100 * excess:.4f} % above SPAMS's")

    predict_default(aligned, model)  # Loads the compiled code.
    start = time.perf_counter()
    on_pet_grid(predict_default(aligned, model), aligned)
    seconds = time.perf_counter() - start
    print(f"preset=default: {seconds:.1f} s, {peer_s / seconds:.0f}x")
    start = time.perf_counter()
    layers = list(predict_paper(aligned, model))
    on_pet_grid(layers[-1], aligned)
    seconds = time.perf_counter() - start
    difference = np.abs(layers[0].image[*voxels.T] - values).max()
    print(
        f"preset=paper: {seconds:.1f} s, {peer_s / seconds:.1f}x; layer 1 within {100 * difference:.2f} % of the peer's"
    )


if __name__ == "__main__":
    main()
