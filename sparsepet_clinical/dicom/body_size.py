"""The patient's weight, and the other measures by which an SUV can be normalised (IBSI SUV manual)."""

from statistics import fmean

from sparsepet_clinical.dicom.elements import Elements
from sparsepet_clinical.errors import InputError

_BODY_MASS_INDICES = (7, 100)
"""In kg/m², from a premature infant to the heaviest adult."""


def weight_kg_of(image: Elements) -> float:
    weight = image.number("PatientWeight")
    if weight is None and image.text("PatientWeight"):
        raise InputError("PatientWeight is not a number with a decimal point")
    if weight is None or weight <= 0:
        raise InputError("PatientWeight is missing")
    if _swapped(weight, image.number("PatientSize") or 0):
        raise InputError("PatientWeight and PatientSize look swapped")
    if weight > 1e6:
        raise InputError("PatientWeight is too large for kilograms or grams")
    return weight / 1000 if weight > 1000 else weight


def to_body_weight(image: Elements, suv_type: str) -> float:
    """The factor that turns an SUV of this type into SUVbw."""
    if suv_type == "BW":
        return 1.0
    weight_kg, height_cm = weight_kg_of(image), _height_cm_of(image)
    if suv_type == "BSA":
        area_cm2 = 1e4 * 0.007184 * height_cm**0.725 * weight_kg**0.425
        return 1000 * weight_kg / area_cm2
    sexes = {"M": [True], "F": [False], "O": [True, False]}.get(image.text("PatientSex"))
    if sexes is None:
        raise InputError(f"PatientSex is missing, and SUVType {suv_type} depends on it")
    mass_kg = fmean(_mass_kg(suv_type, male, weight_kg, height_cm) for male in sexes)
    if mass_kg <= 0:
        raise InputError(f"the {suv_type} formula gives no mass for this weight and height")
    return weight_kg / mass_kg


def _swapped(weight: float, size: float) -> bool:
    """Whether the two describe a body only when they change places. A size over 2.8 is no height in metres."""

    def is_body(weight_kg: float, height: float) -> bool:
        height_m = height / 100 if height > 2.8 else height
        return _BODY_MASS_INDICES[0] <= weight_kg / height_m**2 <= _BODY_MASS_INDICES[1]

    return 2.8 < size < 1000 and weight > 0.3 and not is_body(weight, size) and is_body(size, weight)


def _height_cm_of(image: Elements) -> float:
    size = image.number("PatientSize") or 0
    if 0.3 <= size <= 2.8:
        return 100 * size
    if 100 <= size <= 280 and size != image.number("PatientWeight"):
        return size
    raise InputError("PatientSize is missing or is not a height, and this type of SUV depends on it")


def _mass_kg(suv_type: str, male: bool, weight_kg: float, height_cm: float) -> float:
    squared = (weight_kg / height_cm) ** 2
    match suv_type:
        case "LBM" | "LBMJAMES128" if not male:
            return 1.07 * weight_kg - 148 * squared
        case "LBM":
            return 1.10 * weight_kg - 120 * squared
        case "LBMJAMES128":
            return 1.10 * weight_kg - 128 * squared
        case "LBMJANMA":
            index = weight_kg / (height_cm / 100) ** 2
            return 9270 * weight_kg / (6680 + 216 * index if male else 8780 + 244 * index)
        case "IBW":
            return 48.0 + 1.06 * (height_cm - 152) if male else 45.5 + 0.91 * (height_cm - 152)
    raise InputError(f"SUVType {suv_type} is not one that DICOM defines")
