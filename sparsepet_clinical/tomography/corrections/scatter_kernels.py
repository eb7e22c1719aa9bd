"""The two inner loops of single-scatter simulation. Points are (z, y, x)."""

import numpy as np
from numpy.typing import NDArray

from sparsepet_clinical.compiled import compiled

Array = NDArray[np.float32]


@compiled
def ray_means(image: Array, starts: Array, ends: Array) -> Array:
    """(start, end): the image's mean along each ray, in voxel indices. Its faces must be zero."""
    means = np.zeros((len(starts), len(ends)), np.float32)
    one = np.float32(1)
    for i in range(len(starts)):
        for j in range(len(ends)):
            enter, leave = np.float32(0), one
            for axis in range(3):
                travel = ends[j, axis] - starts[i, axis]
                travel = travel if abs(travel) > 1e-6 else np.float32(1e-6)
                near, far = -starts[i, axis] / travel, (np.float32(image.shape[axis] - 1) - starts[i, axis]) / travel
                enter, leave = max(enter, min(near, far)), min(leave, max(near, far))
            if leave <= enter:
                continue
            dz, dy, dx = ends[j, 0] - starts[i, 0], ends[j, 1] - starts[i, 1], ends[j, 2] - starts[i, 2]
            n_steps = int((leave - enter) * np.sqrt(dz * dz + dy * dy + dx * dx) / 1.5) + 1
            step, total = (leave - enter) / np.float32(n_steps), np.float32(0)
            t = enter + np.float32(0.5) * step
            for _ in range(n_steps):
                z, y, x = starts[i, 0] + t * dz, starts[i, 1] + t * dy, starts[i, 2] + t * dx
                k = np.uint32(max(min(int(z), image.shape[0] - 2), 0))
                r = np.uint32(max(min(int(y), image.shape[1] - 2), 0))
                c = np.uint32(max(min(int(x), image.shape[2] - 2), 0))
                z, y, x = z - np.float32(k), y - np.float32(r), x - np.float32(c)
                k1, r1, c1 = np.uint32(k + 1), np.uint32(r + 1), np.uint32(c + 1)
                total += (one - z) * (
                    (one - y) * ((one - x) * image[k, r, c] + x * image[k, r, c1])
                    + y * ((one - x) * image[k, r1, c] + x * image[k, r1, c1])
                ) + z * (
                    (one - y) * ((one - x) * image[k1, r, c] + x * image[k1, r, c1])
                    + y * ((one - x) * image[k1, r1, c] + x * image[k1, r1, c1])
                )
                t += step
            means[i, j] = total * step
    return means


@compiled
def pair_sums(
    directions: Array, sources: Array, reach: Array, depths: Array, widest: np.float32, shape: tuple[np.float32, ...]
) -> Array:
    """(a, b): over all points, the photons that reach a unscattered while their partners scatter to b.

    `directions` is (point, zyx, detector) and the other arrays are (point, detector). A photon's turn is 1 - cos of
    its angle. The chance of a turn up to `widest` is a polynomial in `2 turn / widest - 1`, highest power first.
    """
    n_points, n = sources.shape
    sums = np.zeros((n, n), np.float32)
    one, scale = np.float32(1), np.float32(2) / widest
    for point in range(n_points):
        uz, uy, ux = directions[point, 0], directions[point, 1], directions[point, 2]
        to_b, depth = reach[point], depths[point]
        for a in range(n):
            source, az, ay, ax, row = sources[point, a], uz[a], uy[a], ux[a], sums[a]
            if source == 0:
                continue
            for b in range(n):
                turn = one + az * uz[b] + ay * uy[b] + ax * ux[b]
                u, chance = turn * scale - one, np.float32(0)
                for power in range(len(shape)):
                    chance = chance * u + shape[power]
                # The softer photon meets this much more attenuation: a fit to the Klein-Nishina total.
                more = depth[b] * turn * (np.float32(0.39) - np.float32(0.075) * turn)
                loss = one + more * (one + more * (np.float32(1 / 2) + more * np.float32(1 / 6)))
                row[b] += (source * chance if u <= one else np.float32(0)) * to_b[b] / loss
    return sums
