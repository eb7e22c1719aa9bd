"""What the corrections found, and which of them the image lacks."""

from sparsepet_clinical import api
from sparsepet_sinogram.checks.report import Report


def correction_findings(corrected: api.Corrected, report: Report) -> None:
    report.notes += corrected.notes
    report.warnings += corrected.warnings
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
