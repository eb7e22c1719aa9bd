"""How our own series are known again. The marks are public attributes, which a PACS keeps."""

from sparsepet_clinical.dicom.elements import Elements

SOFTWARE = "sparsepet-clinical"
CODING_SCHEME = "99SPARSEPET"
LEARNED_CODE = "LEARNED"
UNVERIFIED_CODE = "UNVERIFIED"


def is_learned(elements: Elements) -> bool:
    return _has_code(elements, LEARNED_CODE)


def is_unverified(elements: Elements) -> bool:
    """Whether the instance says that its orientation is unverified."""
    return _has_code(elements, UNVERIFIED_CODE)


def maker_of(elements: Elements) -> str:
    """The name of the plugin that made the instance, or nothing."""
    ours = [item for item in elements.items("ContributingEquipmentSequence") if item.text("Manufacturer") == SOFTWARE]
    return ours[-1].text("ManufacturerModelName") if ours else ""


def _has_code(elements: Elements, value: str) -> bool:
    return any(
        (code.text("CodingSchemeDesignator"), code.text("CodeValue")) == (CODING_SCHEME, value)
        for code in elements.items("DerivationCodeSequence")
    )
