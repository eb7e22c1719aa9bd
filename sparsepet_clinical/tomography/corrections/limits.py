"""When a map is refused or doubted, and when scatter cannot be scaled. `benchmarks.map_fit` tries these limits."""

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.tomography.corrections.outline import Outline
from sparsepet_clinical.tomography.corrections.tails import TailFit

# Each pair is where a warning begins and where the map is refused.
_GAIN = (0.01, 0.035)
_STRAY = (0.01, 0.04)
_COLD = (0.04, 0.12)
_TRUNCATED = (0.003, 0.2)

_MIN_TAIL_SHARE, _MAX_UNCERTAINTY, _MAX_TAIL_MISFIT = 0.01, 0.1, 0.3
# Multiple scatter and activity beyond the scanner add to single scatter; nothing takes half of it away.
_SCALES = (0.5, 2.5)


def map_warnings(outline: Outline, fit: TailFit | None) -> list[str]:
    """Refuses a map that does not fit the emission."""
    advice = "Check that it is this patient's map from this examination, with the same position and table height."
    z_mm, y_mm, x_mm = outline.shift_mm + 0.0
    findings = [
        (outline.gain, _GAIN, f"it would fit better moved by ({x_mm:.0f}, {y_mm:.0f}, {z_mm:.0f}) mm in x, y and z"),
        (outline.stray, _STRAY, f"{outline.stray:.1%} of the activity lies outside its body"),
        (outline.cold or 0, _COLD, f"{outline.cold or 0:.0%} of its body lies outside the emission's outline"),
    ]
    found = " and ".join(text for value, (doubt, _), text in findings if value > doubt)
    if any(value > limit for value, (_, limit), _ in findings):
        raise InputError(f"The attenuation map does not fit the emission: {found}. {advice}")
    if outline.unmapped_mm:
        raise InputError(
            f"The attenuation map does not cover the emission: it lacks the body along {outline.unmapped_mm:.0f} mm "
            "of this bed position. Send the map of this bed or of the whole body."
        )
    if outline.cold is None and fit is not None and fit.scale + 3 * fit.uncertainty < _SCALES[0]:
        raise InputError(
            "The attenuation map does not fit the emission: most of its body has no activity, and the scan has "
            f"{max(fit.scale, 0):.0%} of the scatter that such a body would cause. {advice}"
        )
    cut_off = f"{outline.truncated:.1%} of the activity lies beyond the edge of the attenuation map's body"
    if outline.truncated > _TRUNCATED[1]:
        raise InputError(f"{cut_off}, where its field of view ends. Send a map with a wider field of view.")
    warnings = [f"The attenuation map may not fit the emission: {found}. {advice}"] if found else []
    if outline.truncated > _TRUNCATED[0]:
        warnings.append(
            f"The arms seem to be cut off: {cut_off}. Uptake in those slices is too low, most of all in and near "
            "the arms. Lines through them were not used to scale the scatter."
        )
    return warnings


def scatter_objection(fit: TailFit | None) -> str | None:
    """Why the fit must not be used, if so."""
    if fit is None or fit.share < _MIN_TAIL_SHARE:
        return "too few measured lines pass beside the patient to scale it"
    if fit.uncertainty > _MAX_UNCERTAINTY * max(fit.scale, 1):
        return f"the lines beside the patient have too few counts above the randoms (scale ±{fit.uncertainty:.2f})"
    causes = "check the randoms, the energy window and the map, and look for a source outside the patient"
    if not _SCALES[0] <= fit.scale <= _SCALES[1]:
        return f"the lines beside the patient hold {fit.scale:.2f} times the simulated scatter; {causes}"
    if fit.misfit > _MAX_TAIL_MISFIT * fit.scale:
        return f"its shape is {fit.misfit / fit.scale:.0%} off that on the lines beside the patient; {causes}"
    return None
