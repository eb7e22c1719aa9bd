"""The picture by which a reader checks the registration."""

from collections.abc import Mapping

import numpy as np
from PIL import Image as Bitmap
from PIL import ImageDraw
from scipy import ndimage

from sparsepet_lowdose.filters import Image, blur

_ZOOM = 3
_OUTLINE = 1.05
"""Of typical uptake, which grey matter exceeds."""
_ORANGE = (255, 150, 0)


def pet_over_mr(pet: Image, mr: Mapping[str, Image]) -> Bitmap.Image:
    """A row of three planes for each MR image, under the outline of the PET's grey matter; on the model's grid."""
    hot = _planes(blur(pet, 4)) > _OUTLINE
    outline = hot & ~ndimage.binary_erosion(hot)
    rows = []
    for image in mr.values():
        planes = _planes(image)
        grey = np.clip(255 * planes / (np.percentile(planes, 99) or 1), 0, 255)
        rows.append(np.where(outline[..., None], _ORANGE, grey[..., None]).astype(np.uint8))
    picture = Bitmap.fromarray(np.vstack(rows))
    draw = ImageDraw.Draw(picture)
    for row, name in enumerate(mr):
        top, width = row * len(hot), _ZOOM * pet.shape[2]
        draw.text((4, top + 4), name.upper(), "white", font_size=16, stroke_width=2, stroke_fill="black")
        for column, side in enumerate("RRA"):
            place = (column * width + 4, top + len(hot) // 2)
            draw.text(place, side, "white", font_size=14, stroke_width=2, stroke_fill="black")
    return picture


def _planes(image: Image) -> Image:
    """Transaxial, coronal and, just off the midline, sagittal."""
    z, y, x = (size // 2 for size in image.shape)
    margin = (image.shape[1] - image.shape[0]) // 2
    upright = np.pad(np.hstack([image[::-1, y], image[::-1, :, x + 6]]), [(margin, margin), (0, 0)])
    row = Bitmap.fromarray(np.hstack([image[z], upright]))
    return np.asarray(row.resize((_ZOOM * row.width, _ZOOM * row.height), Bitmap.Resampling.BILINEAR))
