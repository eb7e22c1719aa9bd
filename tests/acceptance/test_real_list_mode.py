"""The real mMR list file, from the scanner's export to a PET series."""

import json
import os
import subprocess

import numpy as np
import pydicom
import torch

from sparsepet_clinical import api
from sparsepet_clinical.node.status import read_jobs
from tests.support.node import COMMAND, eventually, serving
from tests.support.scans import mmr_list
from tests.support.tools import dciodvfy_errors, system_tool


def test_the_object_lies_where_stir_finds_it(test_data, tmp_path):
    scan = api.read_acquisition(mmr_list(test_data, tmp_path / "scan"))
    assert scan.prompts.sum() == 218_881
    assert api.find_layout(scan).name == "full"
    grid = api.image_grid(scan.geometry, pixel_mm=4.17)
    image = api.osem(api.Projector(scan.geometry, grid, 7), scan.prompts, scan.factors, iterations=1, filter_mm=12)
    z, y, x = torch.meshgrid(*map(torch.from_numpy, grid.axes_mm), indexing="ij")
    # With so few counts the centroid moves by a millimetre or so with the threshold that outlines the object.
    for threshold in (0.2, 0.3, 0.4):
        inside = image > threshold * image[10:-10].max()
        centroid = [float((axis * image)[inside].sum() / image[inside].sum()) for axis in (x, y, z)]
        np.testing.assert_allclose(centroid, (0.4, -18.0, 10.1), atol=2)


def test_a_thinned_list_sent_by_dcmtk_comes_back_through_the_network(test_data, tmp_path):
    storescu = system_tool("storescu")
    assert "dcmtk" in subprocess.run([storescu, "--version"], capture_output=True, text=True).stdout
    full, thin, packed = mmr_list(test_data, tmp_path / "full"), tmp_path / "thin", tmp_path / "packed"
    subprocess.run([COMMAND, "sparsify", full, "--out", thin, "--layout", "chessboard:1x1"], check=True)
    subprocess.run([COMMAND, "pack", thin, "--out", packed, "--patient-id", "PHANTOM-1"], check=True)

    settings = "[plugins.sparse-sinogram]\nforce_network = true\niterations = 1\nmatrix = 72\n"
    with serving(tmp_path, settings) as node:
        send = [storescu, "-aec", "SPARSEPET", "+sd", "127.0.0.1", str(node.port), packed]
        subprocess.run(send, check=True, env=os.environ | {"TCP_NODELAY": "1"})
        waiting = ("waiting", "queued", "running")
        (job,) = eventually(lambda: [job for job in read_jobs(node.folder) if job.state not in waiting], 900, node.log)
        # With a hundredth of the least counts that it was trained on, the network changes uptake, and QA must say so.
        assert set(job.held_for) == {"qa", "model", "orientation"}, job.reason
        assert not node.pacs.received
        subprocess.run([COMMAND, "accept", node.folder, "sparse-sinogram"], check=True)
        subprocess.run([COMMAND, "jobs", "release", node.folder, str(job.id), "--reason", "A phantom"], check=True)
        eventually(lambda: node.wait_for_jobs()[0].state == "done")
        received = {path: pydicom.dcmread(path) for path in node.pacs.received}

    (record,) = node.folder.rglob("qa.json")
    qa = json.loads(record.read_text())
    assert qa["settings"]["force_network"] is True
    assert (qa["details"]["network_ran"], qa["details"]["network_device"]) == (True, qa["details"]["device"])
    assert (qa["details"]["layout"], qa["verdict"]) == ("chessboard:1x1", "fail")
    restored, plain = (
        {path: dataset for path, dataset in received.items() if dataset.SeriesInstanceUID == image["series_uid"]}
        for image in qa["images"]
    )
    assert len(restored) == len(plain) == 127
    assert not [error for path in restored for error in dciodvfy_errors(path)]
    assert {(each.PatientID, each.Units) for each in restored.values()} == {("PHANTOM-1", "PROPCNTS")}
    middle = [next(each for each in series.values() if each.ImageIndex == 64) for series in (restored, plain)]
    assert not np.array_equal(middle[0].pixel_array, middle[1].pixel_array)
