import re
import warnings
from pathlib import Path

import pytest

from sparsepet_clinical import api
from tests.support.scans import small_scan
from tests.support.studies import write_brain

ROOT = Path(__file__).parents[2]


def test_the_page_runs_from_top_to_bottom(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_brain(Path("study"), with_t1=True)
    api.write_petric(small_scan(layout="chessboard:1x1"), Path("scan"))
    page, made = (ROOT / "docs/api.md").read_text(), {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", api.QaWarning)
        for block in re.finditer(r"```python\n(.*?)```", page, re.S):
            exec(compile("\n" * page.count("\n", 0, block.start(1)) + block[1], "docs/api.md", "exec"), made)

    assert made["predicted"].record.details["inputs_used"] == "PET + T1"
    assert made["predicted"].image.values.sum() == pytest.approx(made["pet"].values.sum(), rel=0.03)
    assert made["noisier"].image.values.sum() == pytest.approx(made["plain"].image.values.sum(), rel=0.03)
    assert "QA failed: prompts is" in capsys.readouterr().out
    assert api.read_series(made["folder"] / "image").header.patient == made["pet"].header.patient
    assert api.read_nifti("restored.nii.gz").values.shape == made["restored"].image.values.shape
    assert made["losses"] == sorted(made["losses"], reverse=True)


def test_every_name_imports_and_those_that_the_docs_use_are_there():
    assert all(getattr(api, name) is not None for name in api.__all__)
    pages = " ".join(path.read_text() for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    assert set(re.findall(r"\bapi\.(\w+)", pages)) - {"md", "pyi"} <= set(api.__all__)
