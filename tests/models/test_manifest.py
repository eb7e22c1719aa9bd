import json

import pytest

from sparsepet_clinical import api


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "weights").write_bytes(b"one")
    api.write_manifest(tmp_path, ["weights"], name="m", plugin="p", trained_on_simulation=True, properties={})
    return tmp_path


def test_the_hash_follows_the_weights_and_a_changed_file_is_refused(folder):
    first = api.load_model(folder, "p").sha256
    (folder / "weights").write_bytes(b"two")
    with pytest.raises(api.InputError, match=r"weights .* differs from its manifest"):
        api.load_model(folder, "p")
    api.write_manifest(folder, ["weights"], name="m", plugin="p", trained_on_simulation=True, properties={})
    assert api.load_model(folder, "p").sha256 != first


def test_another_plugins_model_and_a_later_format_are_refused(folder):
    with pytest.raises(api.InputError, match="is for p, not for q"):
        api.load_model(folder, "q")
    manifest = folder / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 2}))
    with pytest.raises(api.InputError, match="format_version"):
        api.load_model(folder, "p")
