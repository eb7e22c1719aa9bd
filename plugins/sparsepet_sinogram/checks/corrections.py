"""What the corrections found, and which of them the image lacks."""

from sparsepet_clinical import api
from sparsepet_clinical.plugin import Metric
from sparsepet_sinogram.checks.report import Report

_MEANINGS = {
    "randoms_fraction": "The randoms, as a share of the prompts.",
    "scatter_fraction": "The scatter, as a share of the prompts less the randoms.",
    "scatter_uncertainty": "The error that the fit to the scatter's tails may leave in the image.",
    "tail_misfit": "How far the tails' shape departs from the scatter's.",
    "map_shift_mm": "How far the attenuation map would have to move to fit the emission best.",
    "outside_map": "The share of the uptake that lies outside the attenuation map's body.",
    "truncated": "The share of the patient's volume in arms that the attenuation map cuts off.",
}


def correction_findings(corrected: api.Corrected, report: Report) -> None:
    report.notes += corrected.notes
    report.warnings += corrected.warnings
    for name in (name for name in _MEANINGS if name in corrected.measures):
        scale, unit = (1, "mm") if name.endswith("_mm") else (100, "%")
        report.metrics.append(Metric(name, scale * corrected.measures[name], unit, _MEANINGS[name]))
    if corrected.profile is not None:
        from sparsepet_sinogram.checks.scatter_profile import scatter_profile  # Matplotlib is slow to load.

        report.figures["Scatter"] = scatter_profile(corrected.profile)
    scan, known = corrected.acquisition, corrected.corrections
    # Terms that come ready-made without our record are taken to hold all that they should.
    lacking = [
        name
        for code, name, term in (
            ("NORM", "detector efficiency", scan.factors),
            ("ATTN", "attenuation", scan.factors),
            ("SCAT", "scatter", scan.additive),
            ("RAN", "randoms", scan.additive),
        )
        if code not in known and (known or term is None)
    ]
    if lacking:
        report.warnings.append(f"The image is not corrected for: {', '.join(lacking)}.")
