"""A PETSIRD file as an Acquisition."""

from dataclasses import replace
from datetime import timedelta

from sparsepet_clinical.raw.payload import Payload
from sparsepet_clinical.raw.petsird.blocks import Binner
from sparsepet_clinical.raw.petsird.detector import read_detector
from sparsepet_clinical.raw.petsird.exam import scan_info
from sparsepet_clinical.raw.petsird.norm import bin_efficiencies, read_norm
from sparsepet_clinical.raw.petsird.recorded import recorded_part
from sparsepet_clinical.raw.petsird.stream import open_petsird
from sparsepet_clinical.raw.time_window import windowed
from sparsepet_clinical.tomography.acquisition import Acquisition
from sparsepet_clinical.tomography.corrections.randoms import fit_crystal_randoms
from sparsepet_clinical.tomography.layout import Layout
from sparsepet_clinical.tomography.regular_layouts import name_of


def read_petsird(payload: Payload, window_s: tuple[float, float] | None = None) -> Acquisition:
    """`window_s` is [start, stop) from the first time block. Whole blocks are taken, by when they begin."""
    with open_petsird(payload) as (stream, header):
        detector, efficiencies = read_detector(stream, header.scanner), header.scanner.detection_efficiencies
        info = scan_info(stream, header.exam, detector.types)
        bins, crystals = bin_efficiencies(stream, detector, efficiencies)
        norm = read_norm(stream, detector, efficiencies, bins, crystals)
        binner = Binner(stream, detector, crystals > 0, window_s)
        binner.run()
    if binner.all_ms:
        windowed(replace(info, duration_s=(binner.all_ms[1] - binner.all_ms[0]) / 1000), window_s)
    geometry, present, prompts = detector.geometry, crystals > 0, binner.prompts.reshape(detector.geometry.shape)
    counts, delayeds = binner.fans["prompts"], binner.fans["delayeds"]
    if binner.taken_ms is None or not counts.any():
        raise stream.error("holds no prompts in that time window." if window_s else "holds no prompts.")
    if delayeds.any():
        geometry, prompts = recorded_part(geometry, prompts, delayeds.sum() / 2)
    start_ms, stop_ms = binner.taken_ms
    return Acquisition(
        geometry=geometry,
        prompts=prompts,
        layout=Layout(name_of(present, geometry.scanner) or "from the scanner's geometry", present),
        crystal_counts=counts + delayeds,
        norm=norm,
        crystal_randoms=fit_crystal_randoms(geometry, delayeds) if delayeds.any() else None,
        info=replace(
            info,
            start=info.start and info.start + timedelta(milliseconds=start_ms),
            duration_s=(stop_ms - start_ms) / 1000 or None,
            bed_mm=None if binner.bed is None else float(binner.bed[2, 3]),
        ),
    )
