"""Classic and enhanced images as one thing: a list of frames, each with all of its attributes."""

from sparsepet_clinical.dicom.elements import Elements

_FUNCTIONAL_GROUPS = (
    "UnassignedSharedConvertedAttributesSequence",
    "UnassignedPerFrameConvertedAttributesSequence",
    "PixelMeasuresSequence",
    "PlanePositionSequence",
    "PlaneOrientationSequence",
    "PixelValueTransformationSequence",
    "FrameContentSequence",
    "PETFrameTypeSequence",
    "PETFrameCorrectionFactorsSequence",
    "CTImageFrameTypeSequence",
    "CTXRayDetailsSequence",
    "MRImageFrameTypeSequence",
    "MRTimingAndRelatedParametersSequence",
    "MREchoSequence",
    "MRModifierSequence",
    "MRDiffusionSequence",
)


def frames_of(image: Elements) -> list[Elements]:
    """The image's frames in stored order, with their functional groups lifted to the top level."""
    per_frame = image.items("PerFrameFunctionalGroupsSequence")
    if not per_frame:
        return [image]
    shared = _lifted(image, image.item("SharedFunctionalGroupsSequence"))
    return [_lifted(shared, groups) for groups in per_frame]


def _lifted(base: Elements, groups: Elements) -> Elements:
    return base.overlaid([groups, *(groups.item(name) for name in _FUNCTIONAL_GROUPS if groups.has(name))])
