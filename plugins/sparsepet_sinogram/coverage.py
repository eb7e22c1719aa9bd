"""The scans that a model was trained for."""

from typing import Self

from pydantic import BaseModel

from sparsepet_clinical import api


def sampling_name(geometry: api.SinogramGeometry) -> str:
    scanner = geometry.scanner
    arc = ", arc-corrected" * geometry.arc_corrected
    return f"{scanner.name}, radius {scanner.radius_mm:.0f} mm, {' x '.join(map(str, geometry.shape))}{arc}"


class Coverage(BaseModel):
    """Counts are the prompts that a full ring would have recorded, for each mm of the scanner's length."""

    samplings: list[str]
    min_measured_fraction: float
    min_prompts_per_mm: float
    max_prompts_per_mm: float

    @classmethod
    def of(cls, scan: api.SparseScan) -> Self:
        fraction = float(scan.fraction.mean())
        prompts_per_mm = float(scan.prompts.sum()) / fraction / scan.geometry.scanner.length_mm
        return cls(
            samplings=[sampling_name(scan.geometry)],
            min_measured_fraction=fraction,
            min_prompts_per_mm=prompts_per_mm,
            max_prompts_per_mm=prompts_per_mm,
        )

    def union(self, other: Self) -> Self:
        return type(self)(
            samplings=sorted({*self.samplings, *other.samplings}),
            min_measured_fraction=min(self.min_measured_fraction, other.min_measured_fraction),
            min_prompts_per_mm=min(self.min_prompts_per_mm, other.min_prompts_per_mm),
            max_prompts_per_mm=max(self.max_prompts_per_mm, other.max_prompts_per_mm),
        )

    def as_list(self) -> str:
        """In Markdown, for a model's card."""
        samplings = "\n".join(f"  - {sampling}" for sampling in self.samplings)
        return f"""\
- Scanners and sinograms:
{samplings}
- At least {self.min_measured_fraction:.0%} of the lines measured.
- {self.min_prompts_per_mm:,.0f} to {self.max_prompts_per_mm:,.0f} full-ring prompts for each mm of the \
scanner's length.
"""

    def objection(self, scan: Self) -> str | None:
        """Why a scan lies outside, allowing 10 % at each limit."""
        if scan.samplings[0] not in self.samplings:
            return f"the model was not trained for this scanner and sinogram ({scan.samplings[0]})"
        if scan.min_measured_fraction < 0.9 * self.min_measured_fraction:
            return (
                f"{scan.min_measured_fraction:.0%} of the lines were measured, "
                f"and the model was trained down to {self.min_measured_fraction:.0%}"
            )
        if not 0.9 * self.min_prompts_per_mm <= scan.min_prompts_per_mm <= 1.1 * self.max_prompts_per_mm:
            return (
                f"the scan has {scan.min_prompts_per_mm:,.0f} full-ring prompts per mm, and the model was trained "
                f"for {self.min_prompts_per_mm:,.0f} to {self.max_prompts_per_mm:,.0f}"
            )
        return None
