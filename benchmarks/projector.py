"""The projector

One OSEM subset of a simulated body, forward and back; ours is the median of 21. parallelproj's CPU build traces the
same lines, one for each ring pair, with z as its fastest axis. The difference is the relative L2 norm.
"""

from typing import Annotated

import numpy as np
import torch
import typer

from benchmarks.measure import Row, median_seconds, peers, report
from benchmarks.parallelproj import Parallelproj
from sparsepet_clinical import api


def compare(name: str, device: str) -> Row:
    geometry = api.GEOMETRIES[name]
    grid, n_subsets = api.image_grid(geometry), api.default_protocol(geometry).subsets
    image = api.body_phantom(grid, np.random.default_rng(1), lesion_diameters_mm=(10, 13, 17, 22) * 3).activity
    projector, tensor = api.Projector(geometry, grid, n_subsets, device), torch.from_numpy(image).to(device)
    # Reading a value waits for a GPU to finish.
    [ours] = median_seconds([lambda: float(projector.back(projector.forward(tensor))[0, 0, 0])], 21)
    work = f"`{name}`, one of {n_subsets} subsets"
    if not (prefix := peers()):
        return Row(work, ours)
    peer, projections = Parallelproj(prefix, geometry, grid, slice(None, None, n_subsets)), []

    def round_trip() -> None:
        projections.append(peer.forward(image))
        peer.back(projections[0])

    [theirs] = median_seconds([round_trip])
    expected = peer.as_sinogram(projections[0]).astype(float)
    difference = np.linalg.norm(projector.forward(tensor).cpu().numpy() - expected) / np.linalg.norm(expected)
    return Row(work, ours, peer="parallelproj", peer_seconds=theirs, note=f"They differ by {100 * difference:.2f} %")


def main(scanners: Annotated[list[str] | None, typer.Argument()] = None, device: str = "cpu") -> None:
    for name in scanners or ("signa", "mmr", "demo"):
        report(compare(name, device))


if __name__ == "__main__":
    typer.run(main)
