"""Positron emitters: their half-lives and positrons per decay (NNDC), and their codes (PS3.16 CID 4020)."""

import re
from dataclasses import dataclass

from sparsepet_clinical.dicom.elements import Elements


@dataclass(frozen=True)
class Radionuclide:
    symbol: str
    element: str
    mass_number: int
    half_life_s: float
    branching_fraction: float
    snomed_ct: str
    snomed_rt: str

    @property
    def name(self) -> str:
        return f"{self.symbol}-{self.mass_number}"

    @property
    def meaning(self) -> str:
        return f"^{self.mass_number}^{self.element}"


RADIONUCLIDES = (
    Radionuclide("C", "Carbon", 11, 1221.8, 0.9977, "40565003", "C-105A1"),
    Radionuclide("N", "Nitrogen", 13, 597.9, 0.998, "21576001", "C-107A1"),
    Radionuclide("O", "Oxygen", 15, 122.24, 0.999, "129504001", "C-B1038"),
    Radionuclide("F", "Fluorine", 18, 6586.2, 0.9673, "77004003", "C-111A1"),
    Radionuclide("Na", "Sodium", 22, 8.2105e7, 0.903, "71633006", "C-155A1"),
    Radionuclide("Cu", "Copper", 64, 45723.6, 0.176, "3932008", "C-127A2"),
    Radionuclide("Ga", "Gallium", 68, 4062.6, 0.8891, "35337001", "C-131A3"),
    Radionuclide("Ge", "Germanium", 68, 2.3408e7, 0.8891, "53315004", "C-128A2"),
    Radionuclide("Rb", "Rubidium", 82, 75.45, 0.954, "79197006", "C-159A2"),
    Radionuclide("Y", "Yttrium", 90, 230580.0, 3.19e-5, "14691008", "C-162A7"),
    Radionuclide("Zr", "Zirconium", 89, 282276.0, 0.2274, "63360001", "C-168A4"),
    Radionuclide("I", "Iodine", 124, 360806.0, 0.227, "40937006", "C-114A5"),
)


def radionuclide_named(name: str) -> Radionuclide | None:
    """By any usual spelling: F-18, 18F, ^18^Fluorine."""
    letters, digits = re.sub(r"[^a-z]", "", name.lower()), re.sub(r"\D", "", name)
    for nuclide in RADIONUCLIDES:
        if digits == str(nuclide.mass_number) and letters in (
            nuclide.symbol.lower(),
            nuclide.element.lower(),
        ):
            return nuclide
    return None


def radionuclide_of(radiopharmaceutical: Elements) -> Radionuclide | None:
    code = radiopharmaceutical.item("RadionuclideCodeSequence")
    return radionuclide_coded(code.text("CodeValue"), code.text("CodeMeaning"))


def radionuclide_coded(value: str, meaning: str) -> Radionuclide | None:
    coded = (item for item in RADIONUCLIDES if value in (item.snomed_ct, item.snomed_rt))
    return next(coded, None) or radionuclide_named(meaning)
