"""A calibration record in words."""

from collections.abc import Iterator

from sparsepet_clinical.calibration.record import Calibration, Orientation, Sensitivity


def summarise(record: Calibration) -> Iterator[tuple[str, str]]:
    """A label and its text for each line."""
    yield "Scanner", str(record.scanner)
    yield "Serves scans", f"from {record.valid_from} to {record.expires}"
    if record.sensitivity is None:
        yield "Factor", "not measured, so no image will be in Bq/ml"
    else:
        yield from _sensitivity(record.sensitivity)
    if record.orientation is None:
        yield "Orientation", "not measured, so STIR's is taken"
    else:
        yield from _orientation(record.orientation)


def _sensitivity(found: Sensitivity) -> Iterator[tuple[str, str]]:
    evidence, conditions = found.evidence, found.conditions
    assay = "{kbq_per_ml_at_scan:.4g} kBq/ml of {radionuclide} at {scan_start}, from "
    if "activity_mbq" in evidence:
        assay += "{activity_mbq:g} MBq ({activity_from}) {minutes_to_scan:g} min earlier, "
        assay += "less {residual_mbq:g} MBq, in {volume_ml:g} ml"
    else:
        assay += "{assay_kbq_per_ml:g} kBq/ml {minutes_to_scan:g} min earlier"
    yield "Assay", assay.format_map(evidence)
    yield "Factor", f"{found.factor:.5g}, with noise of {evidence['uncertainty_percent']} %"
    yield "Uniformity", f"every part within {evidence['largest_region_deviation_percent']} % of the mean"
    yield "Mu-map", str(evidence["mu_map"])
    waiver = f"; waived: {found.hardware_waiver}" if found.hardware_waiver else ""
    yield "Hardware", f"{'included' if conditions.hardware_map else 'not included'}{waiver}"
    dead_time = "corrected" if "DTIM" in conditions.corrections else "not modelled"
    yield "Count rate", f"{conditions.prompts_per_s:,.0f} prompts a second; dead time is {dead_time}"


def _orientation(found: Orientation) -> Iterator[tuple[str, str]]:
    match = "{lowest_correlation:.2f}, against {highest_correlation_of_another_orientation:.2f} for any other way"
    yield "Orientation", f"from scans of {found.scanned}"
    if found.evidence:
        yield "Match", match.format_map(found.evidence)
    yield "Flips", ", ".join(axis for axis, flipped in zip("xyz", found.flips, strict=True) if flipped) or "none"
    yield "Rotation", f"{found.rotation_deg:.2f} degrees, clockwise from the bed"
    yield "Offset", "x {:.1f}, y {:.1f}, z {:.1f} mm".format(*found.offset_mm)
    if found.travel is None:
        yield "Table", "UNVERIFIED direction: scan the asymmetric phantom at a second table position"
    else:
        yield "Table", f"its reading {'rises' if found.travel > 0 else 'falls'} as it goes into the gantry"
    by_table = found.axial_origin == "table"
    yield "Axial origin", "the table's zero" if by_table else "each study's landmark, which its mu-map must give"
