import onnx
import pytest
import torch

from sparsepet_clinical import api
from tests.support.scans import NEEDS_GPU

EXAMPLES = [torch.linspace(-1, 1, n * 2 * size**2).view(n, 2, size, size) for n, size in ((2, 8), (1, 12))]


def test_the_export_is_one_file_that_takes_any_size_and_names_no_path(tmp_path):
    network = torch.nn.Conv2d(2, 1, 3, padding=1)
    assert api.export_onnx(network, EXAMPLES, tmp_path / "net.onnx") < 1e-5
    assert [path.name for path in tmp_path.iterdir()] == ["net.onnx"]
    assert b".py" not in (tmp_path / "net.onnx").read_bytes()
    inputs = torch.rand(3, 2, 5, 9)
    outputs = api.Session(tmp_path / "net.onnx")(inputs.numpy())
    torch.testing.assert_close(torch.from_numpy(outputs), network(inputs).detach())


def test_an_export_that_differs_from_torch_is_not_written(tmp_path):
    class Differs(torch.nn.Module):
        def forward(self, inputs):
            return inputs * (1.01 if torch.compiler.is_exporting() else 1)

    with pytest.raises(api.InputError, match="differs from torch"):
        api.export_onnx(Differs(), EXAMPLES, tmp_path / "net.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_cuda_that_does_not_work_is_an_error():
    network = api.SHIPPED_MODELS / "sparse-sinogram" / "sinogram.onnx"
    onnx.checker.check_model(network)
    for choose in (lambda: api.choose_device("cuda"), lambda: api.Session(network, "cuda")):
        with pytest.raises(api.InputError, match="CUDA was asked for"):
            choose()
    assert (api.choose_device("auto").type, api.Session(network, "auto").device) == ("cpu", "cpu")


@pytest.mark.parametrize("device", [pytest.param("cuda", marks=NEEDS_GPU)])
def test_cuda_gives_the_cpus_answer(device):
    network, inputs = api.SHIPPED_MODELS / "sparse-sinogram" / "sinogram.onnx", torch.rand(1, 4, 32, 32).numpy()
    torch.testing.assert_close(api.Session(network, device)(inputs), api.Session(network)(inputs), atol=1e-2, rtol=0)
