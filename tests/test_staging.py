from pathlib import Path

import pytest

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.staging import scratch_folder, staged_file, staged_folder


def test_a_file_is_replaced_only_when_its_block_succeeds(tmp_path):
    final = tmp_path / "weights.npy"
    with staged_file(final) as draft:
        draft.write_text("whole")
        assert draft.suffix == ".npy"
        assert not final.exists()
    with pytest.raises(KeyError), staged_file(final) as draft:
        draft.write_text("half")
        raise KeyError
    assert [(path, path.read_text()) for path in tmp_path.iterdir()] == [(final, "whole")]


def test_a_folder_appears_only_when_its_block_succeeds(tmp_path):
    with pytest.raises(KeyError), staged_folder(tmp_path / "out") as folder:
        (folder / "half").touch()
        raise KeyError
    assert not list(tmp_path.iterdir())
    with staged_folder(tmp_path / "out") as folder:
        (folder / "whole").touch()
        assert not (tmp_path / "out").exists()
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["out", "whole"]
    with pytest.raises(InputError, match="not an empty folder"), staged_folder(tmp_path / "out"):
        pytest.fail("The block must not run.")


def test_what_a_killed_process_left_is_removed_but_a_living_ones_is_not(tmp_path):
    (tmp_path / ".partial-dead/files").mkdir(parents=True)
    (tmp_path / ".partial-dead/lock").touch()
    (tmp_path / ".partial-straggler/files/job").mkdir(parents=True)
    with scratch_folder(tmp_path) as living, scratch_folder(tmp_path):
        assert living.exists()
        assert not (tmp_path / ".partial-dead").exists()
        assert not (tmp_path / ".partial-straggler").exists()


def test_an_empty_folder_is_filled_and_not_replaced(tmp_path, monkeypatch):
    """A shell may stand in it, and a container's volume cannot be renamed."""
    (tmp_path / ".partial-dead/files").mkdir(parents=True)
    (tmp_path / ".partial-dead/lock").touch()
    monkeypatch.chdir(tmp_path)
    with staged_folder(Path()) as folder:
        (folder / "whole").touch()
        assert not Path("whole").exists()
    assert list(Path().iterdir()) == [Path("whole")]


def test_a_place_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    with (
        pytest.raises(InputError, match="file cannot be used as a folder to write in"),
        scratch_folder(tmp_path / "file"),
    ):
        pytest.fail("The block must not run.")
