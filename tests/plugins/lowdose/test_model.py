import shutil

import pytest

from sparsepet_clinical.plugin import InputError
from sparsepet_lowdose.model import warm_model


def test_a_model_stays_warm_only_while_its_files_are_the_same(model, tmp_path):
    folder = shutil.copytree(model.record.folder, tmp_path / "model")
    first = warm_model(folder)
    assert warm_model(folder) is first
    manifest = folder / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"FDG"', '"FET"'))
    assert warm_model(folder).properties.tracer == "FET"
    (folder / "mappings.npz").write_bytes(b"")
    with pytest.raises(InputError):
        warm_model(folder)
