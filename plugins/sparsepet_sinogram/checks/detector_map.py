"""The picture of the detector ring, unrolled."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from sparsepet_sinogram.checks.detectors import Detectors

_WIDTH, _LEFT, _TOP, _BOTTOM = 1000, 64, 34, 44
_MIN_HEIGHT, _MAX_HEIGHT = 120, 400
_ABSENT, _INK = (255, 255, 255), (30, 30, 30)
_DEAD, _WEAK, _HOT = (0, 0, 0), (0, 94, 220), (225, 45, 20)
_USUAL_GREY, _GREY_SPAN, _RATIO_SPAN = 215, 25, 0.25
_MAX_CIRCLED, _RADIUS = 20, 18


def detector_map(detectors: Detectors) -> Image.Image:
    """Rings run down and crystals across. A working crystal is grey, and darker the more it counts."""
    n_rings, n_crystals = detectors.present.shape
    grey = _USUAL_GREY - _GREY_SPAN * (np.nan_to_num(detectors.ratio - 1) / _RATIO_SPAN).clip(-1, 1)
    colours = np.where(detectors.present[..., None], grey[..., None], _ABSENT).astype(np.uint8)
    flagged = {"dead": (detectors.dead, _DEAD), "weak": (detectors.weak, _WEAK), "hot": (detectors.hot, _HOT)}
    for where, colour in flagged.values():
        colours[where] = colour

    across = max(round(_WIDTH / n_crystals), 1)
    down = max(min(2 * across, _MAX_HEIGHT // n_rings), -(-_MIN_HEIGHT // n_rings))
    width, height = n_crystals * across, n_rings * down
    picture = Image.new("RGB", (_LEFT + width + 24, _TOP + height + _BOTTOM), _ABSENT)
    picture.paste(Image.fromarray(colours.repeat(down, axis=0).repeat(across, axis=1)), (_LEFT, _TOP))
    draw, font = ImageDraw.Draw(picture), ImageFont.load_default(14)
    draw.rectangle((_LEFT - 1, _TOP - 1, _LEFT + width, _TOP + height), outline=_INK)
    for where, colour in flagged.values():
        if where.sum() <= _MAX_CIRCLED:
            for ring, crystal in np.argwhere(where) + 0.5:
                x, y = _LEFT + crystal * across, _TOP + ring * down
                draw.ellipse((x - _RADIUS, y - _RADIUS, x + _RADIUS, y + _RADIUS), outline=colour, width=2)
    for ring in (0, n_rings - 1):
        draw.text((_LEFT - 6, _TOP + (ring + 0.5) * down), f"ring {ring}", _INK, font, "rm")
    for crystal in range(0, n_crystals, max(n_crystals // 8, 1)):
        x = _LEFT + (crystal + 0.5) * across
        draw.line((x, _TOP + height, x, _TOP + height + 4), _INK)
        draw.text((x, _TOP + height + 6), str(crystal), _INK, font, "mt")
    caption = "crystal, clockwise from the top as seen from the bed"
    draw.text((_LEFT + width / 2, _TOP + height + 24), caption, _INK, font, "mt")

    legend = [(f"{name}: {where.sum():,}", colour) for name, (where, colour) in flagged.items()]
    legend += [("not in the layout", _ABSENT), ("working (darker counts more)", (_USUAL_GREY,) * 3)]
    x = _LEFT
    for text, colour in legend:
        draw.rectangle((x, 9, x + 14, 23), colour, _INK)
        draw.text((x + 20, 16), text, _INK, font, "lm")
        x += 44 + font.getlength(text)
    return picture
