"""When a map is refused or doubted, and when scatter cannot be scaled. `benchmarks.map_fit` tries these limits."""

import math

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.tomography.corrections.edges import Edges
from sparsepet_clinical.tomography.corrections.outline import LEAST_TRUNCATED, Outline
from sparsepet_clinical.tomography.corrections.tails import TailFit

# Each pair is where a warning begins and where the map is refused.
_SHIFT_MM = (6.0, 15.0)
_OVERHANG_MM = (6.0, 15.0)
_GAP_MM = (30.0, 50.0)
_STRAY = (0.015, 0.04)
_COLD = (0.04, 0.12)
_TRUNCATED = (LEAST_TRUNCATED, 0.2)

_UNEVEN_SHIFT_MM = 25.0

_MIN_TAIL_SHARE, _MAX_TAIL_MISFIT, _MAX_RANDOMS_ERROR = 0.003, 0.3, 0.15
# The standard error that the fit leaves in the trues: where a warning begins, and where scatter is left out.
_TRUES_ERROR = (0.04, 0.12)
# Multiple scatter and activity beyond the scanner add to single scatter; nothing takes half of it away.
SCALES = (0.5, 2.5)


def map_warnings(outline: Outline, edges: Edges | None, scatter_fits: bool) -> list[str]:
    """Refuses a map that does not fit the emission."""
    advice = "Check that it is this patient's map from this examination, with the same position and table height."
    findings = [
        (outline.stray, _STRAY, f"{outline.stray:.1%} of the activity lies outside its body"),
        (outline.cold or 0, _COLD, f"{outline.cold or 0:.0%} of its body lies outside the emission's outline"),
    ]
    if edges is not None:
        (x_mm, y_mm), overhang_mm = edges.shift_mm, edges.overhang_mm
        shift_mm = math.hypot(x_mm, y_mm)
        # What a moved map leaves outside may have passed for cut-off arms, and then shows as no overhang.
        hidden = outline.truncated > _TRUNCATED[0] and shift_mm > _UNEVEN_SHIFT_MM
        if overhang_mm <= _OVERHANG_MM[0] and not hidden:
            # Skin that takes up little also shifts the emission's outline, but never to beyond the map.
            shift_mm = min(shift_mm, _SHIFT_MM[1]) if outline.even or shift_mm > _UNEVEN_SHIFT_MM else 0
        gap_limits_mm = (_GAP_MM[0], _GAP_MM[0]) if (outline.cold or 0) > _COLD[0] else _GAP_MM
        findings[:0] = [
            (shift_mm, _SHIFT_MM, f"it should move by {x_mm:+.0f} mm in the scanner's x and {y_mm:+.0f} mm in y"),
            (overhang_mm, _OVERHANG_MM, f"the patient reaches {overhang_mm:.0f} mm beyond its outline"),
            (edges.gap_mm, gap_limits_mm, f"its outline lies {edges.gap_mm:.0f} mm outside the emission's"),
        ]
    found = " and ".join(text for value, (doubt, _), text in findings if value > doubt)
    if outline.unmapped_mm and edges is not None and math.hypot(*edges.shift_mm) < _SHIFT_MM[0]:
        raise InputError(
            f"The attenuation map does not cover the emission: it lacks the body along {outline.unmapped_mm:.0f} mm "
            "of this bed position. Send the map of this bed or of the whole body."
        )
    if outline.unmapped_mm or any(value > limit for value, (_, limit), _ in findings):
        raise InputError(
            f"The attenuation map does not fit the emission: {found or 'it lacks part of the body'}. {advice}"
        )
    if outline.cold is None and not scatter_fits:
        raise InputError(
            "The attenuation map does not fit the emission: most of its body has no activity, and the scan does not "
            f"show the scatter that such a body would cause. {advice}"
        )
    cut_off = f"{outline.truncated:.1%} of the patient lies beyond the edge of the attenuation map's body"
    if outline.truncated > _TRUNCATED[1]:
        raise InputError(f"{cut_off}, where its field of view ends. Send a map with a wider field of view.")
    warnings = [f"The attenuation map may not fit the emission: {found}. {advice}"] if found else []
    if edges is None and outline.cold is not None:
        warnings.append("The scan has too few counts to check that the attenuation map is in the right place.")
    if outline.truncated > _TRUNCATED[0]:
        warnings.append(
            f"The arms seem to be cut off: {cut_off}. Uptake in those slices is too low, most of all in and near "
            "the arms. Lines through them were not used to scale the scatter."
        )
    return warnings


def trues_error(fit: TailFit, scatter_fraction: float) -> float:
    """The relative standard error that the scatter's scale leaves in the trues, and so in the image."""
    if fit.scale <= 0 or scatter_fraction >= 1:
        return math.inf
    return fit.uncertainty / fit.scale * scatter_fraction / (1 - scatter_fraction)


def scatter_warnings(fit: TailFit, scatter_fraction: float) -> list[str]:
    error = trues_error(fit, scatter_fraction)
    text = f"The lines beside the patient have few counts, so scatter leaves uptake uncertain by {error:.0%} (1 SD)."
    return [text] if error > _TRUES_ERROR[0] else []


def scatter_objection(fit: TailFit | None, scatter_fraction: float) -> str | None:
    """Why the fit must not be used, if so."""
    if fit is None or fit.share < _MIN_TAIL_SHARE:
        return "too few measured lines pass beside the patient to scale it"
    if abs(fit.randoms_scale - 1) > _MAX_RANDOMS_ERROR:
        return f"the lines beside the patient hold {fit.randoms_scale:.2f} times the given randoms; check the randoms"
    off_scale = max(SCALES[0] - fit.scale, fit.scale - SCALES[1])
    if off_scale < 2 * fit.uncertainty and (off_scale > 0 or trues_error(fit, scatter_fraction) > _TRUES_ERROR[1]):
        return "the lines beside the patient have too few counts above the randoms to scale it"
    causes = "check the randoms, the energy window and the map, and look for a source outside the patient"
    if off_scale > 0:
        return f"the lines beside the patient hold {fit.scale:.2f} times the simulated scatter; {causes}"
    if fit.misfit > _MAX_TAIL_MISFIT * fit.scale:
        return f"its shape is {fit.misfit / fit.scale:.0%} off that on the lines beside the patient; {causes}"
    return None
