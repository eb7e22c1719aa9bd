"""How our own series are known again. The marks are public attributes, which a PACS keeps."""

from sparsepet_clinical.dicom.elements import Elements

SOFTWARE = "sparsepet-clinical"
CODING_SCHEME = "99SPARSEPET"
LEARNED_CODE = "LEARNED"


def is_learned(elements: Elements) -> bool:
    return any(
        (code.text("CodingSchemeDesignator"), code.text("CodeValue")) == (CODING_SCHEME, LEARNED_CODE)
        for code in elements.items("DerivationCodeSequence")
    )


def maker_of(elements: Elements) -> str:
    """The name of the plugin that made the instance, or nothing."""
    ours = [item for item in elements.items("ContributingEquipmentSequence") if item.text("Manufacturer") == SOFTWARE]
    return ours[-1].text("ManufacturerModelName") if ours else ""
