"""How close an image is to a true reference, within a mask."""

import numpy as np
from numpy.typing import NDArray
from skimage.metrics import structural_similarity


def nmse(image: NDArray[np.float32], reference: NDArray[np.float32], mask: NDArray[np.bool_]) -> float:
    """The squared error over the reference's energy."""
    return float(np.sum((image[mask] - reference[mask]) ** 2, dtype=float) / np.sum(reference[mask] ** 2, dtype=float))


def psnr_db(
    image: NDArray[np.float32], reference: NDArray[np.float32], mask: NDArray[np.bool_], peak: float | None = None
) -> float:
    """Unless given, the peak is the larger of the two images' ranges, so a noisy image raises its own score."""
    peak = peak or float(max(np.ptp(image[mask]), np.ptp(reference[mask])))
    return float(10 * np.log10(peak**2 / np.mean((image[mask] - reference[mask]) ** 2, dtype=float)))


def ssim_map(
    image: NDArray[np.float32], reference: NDArray[np.float32], mask: NDArray[np.bool_]
) -> NDArray[np.float32]:
    """Structural similarity at each voxel, in a 3D Gaussian window, for the reference's range in `mask`."""
    return structural_similarity(
        image,
        reference,
        data_range=np.ptp(reference[mask]),
        gaussian_weights=True,
        use_sample_covariance=False,
        full=True,
    )[1]
