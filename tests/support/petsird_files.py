"""PETSIRD files, written by the format's own library."""

import numpy as np
import petsird


def _transform(angle, x, y, z):
    cos, sin = np.cos(angle), np.sin(angle)
    return petsird.RigidTransformation(matrix=np.array([[cos, -sin, 0, x], [sin, cos, 0, y], [0, 0, 1, z]], "f4"))


def modules(offsets_mm, angles, z_mm, box_mm):
    """A module at each angle from the top and each z. Offsets and the box are (across, outward, along)."""
    corners = [petsird.Coordinate(c=((np.array(c) - 0.5) * box_mm).astype("f4")) for c in np.ndindex(2, 2, 2)]
    elements = petsird.ReplicatedBoxSolidVolume(
        object=petsird.BoxSolidVolume(shape=petsird.BoxShape(corners=corners)),
        transforms=[_transform(0, across, -outward, along) for across, outward, along in offsets_mm],
    )
    return petsird.ReplicatedDetectorModule(
        object=petsird.DetectorModule(detecting_elements=elements),
        transforms=[_transform(angle, 0, 0, z) for angle, z in zip(angles, z_mm, strict=True)],
    )


def polygon(n_sides, face_mm, n_across, across_mm, along_mm, *, height_mm=None, depth_mm=20, n_layers=1, z_mm=(0,)):
    """Flat modules that face the axis from `face_mm`. `along_mm` has the z of each row within a module."""
    offsets = [
        ((column - (n_across - 1) / 2) * across_mm, face_mm + (layer + 0.5) * depth_mm / n_layers, z)
        for layer in range(n_layers)
        for z in along_mm
        for column in range(n_across)
    ]
    angles, zs = np.meshgrid(2 * np.pi * np.arange(n_sides) / n_sides, z_mm)
    box = 0.98 * across_mm, depth_mm / n_layers, height_mm or 0.98 * (along_mm[1] - along_mm[0])
    return modules(offsets, angles.ravel(), zs.ravel(), box)


def crystals_of(scanner, present):
    """A module for each crystal that is `present`, in the order of (ring, crystal)."""
    rings, crystals = np.nonzero(present)
    angles = 2 * np.pi * crystals / scanner.n_crystals + np.radians(scanner.view_offset_deg)
    box = (0.9 * 2 * np.pi * scanner.radius_mm / scanner.n_crystals, 0.1, 0.9 * scanner.ring_pitch_mm)
    return modules([(0, scanner.radius_mm, 0)], angles, scanner.ring_z_mm[rings], box)


def header(*types, name="Test scanner", n_energies=1, exam=None, **efficiencies):
    scanner = petsird.ScannerInformation(
        model_name=name,
        scanner_geometry=petsird.ScannerGeometry(replicated_modules=list(types)),
        event_energy_bin_edges=[petsird.BinEdges(edges=np.linspace(425, 650, n_energies + 1, dtype="f4"))] * len(types),
        detection_efficiencies=petsird.DetectionEfficiencies(**efficiencies),
    )
    return petsird.Header(scanner=scanner, exam=exam)


def events(pairs):
    """From (event, 2) detection bins of one type of module."""
    return [petsird.CoincidenceEvent(detection_bins=sorted(pair, reverse=True)) for pair in np.asarray(pairs).tolist()]


def event_block(start_ms, stop_ms, prompts=(), delayeds=(), **lists):
    lists = {"prompt_events": [[events(prompts)]], "delayed_events": [[events(delayeds)]]} | lists
    interval = petsird.TimeInterval(start=start_ms, stop=stop_ms)
    return petsird.TimeBlock.EventTimeBlock(petsird.EventTimeBlock(time_interval=interval, **lists))


def bed_block(z_mm):
    return petsird.TimeBlock.BedMovementTimeBlock(petsird.BedMovementTimeBlock(transform=_transform(0, 0, 0, z_mm)))


def write_petsird(path, header, blocks):
    with petsird.BinaryPETSIRDWriter(str(path)) as writer:
        writer.write_header(header)
        writer.write_time_blocks(list(blocks))
    return path
