import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.pipeline.manifest import read_manifest

PLAIN = "case,pet,mr,region:Hippocampus\nMüller 1,a/pet,a/mr,a/m.nii\n007,b/pet,,\n"
SAVED = {
    "plain": PLAIN.encode(),
    "excel utf-8": PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
    "european excel": ("sep=;\n" + PLAIN.replace(",", ";").replace("/", "\\")).encode("cp1252"),
    "unicode text": PLAIN.replace(",", "\t").encode("utf-16"),
    "old mac": PLAIN.replace("\n", "\r").encode(),
    "titled": ("PET study, 2024,,\n,,,\n" + PLAIN.replace("\n", ",,\n,,,\n") + "# checked\n").encode(),
    "typed": b'Case ID, PET_path, MRI 1, Mask Hippocampus\n M\xc3\xbcller 1 , "a/pet", a/mr, a/m.nii\n007, b/pet, n/a',
}


def read(tmp_path, content):
    (tmp_path / "m.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return read_manifest(tmp_path / "m.csv")


@pytest.mark.parametrize("form", SAVED)
def test_a_manifest_as_people_save_it(tmp_path, form):
    first, second = read(tmp_path, SAVED[form])
    assert (first.labels, second.labels) == ({"case": "Müller 1"}, {"case": "007"})
    assert (first.pet, first.mr) == (tmp_path / "a/pet", (("mr", tmp_path / "a/mr"),))
    assert (first.regions, second.regions, second.mr) == ({"Hippocampus": tmp_path / "a/m.nii"}, {}, ())


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("name,pet\na,b", "both case and pet"),
        ("case,pet\n", "lists no case"),
        ("case,pet,refrence\na,b,c", "close to reference"),
        ("case,pet,PET\na,b,c", "two columns for pet"),
        ("case,pet\na,b\na,c", "lines 2 and 3 have one label"),
        ("case,pet\n,b", "line 2: the case has no label"),
        ("case,pet\nSmith, J,b", "line 2: a cell has no heading"),
        ('case,pet\na,"b\nc,d', "quotation mark"),
        ('case,pet,note\na,b,"moved\nc,mask.nii,\n', "column note: .* quotation mark"),
        ("case,pet,putamen\na,b,mask.nii", "column putamen: no such column takes a file"),
        (b"PK\x03\x04\x14\0\0\0\x08", "Save the sheet as CSV"),
    ],
)
def test_a_mistake_is_named(tmp_path, content, cause):
    (tmp_path / "mask.nii").touch()
    with pytest.raises(InputError, match=cause):
        read(tmp_path, content)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.text("aé€中Ж=<#,;|\"' ", min_size=1).map(str.strip).filter(bool), st.sampled_from(",;\t"))
def test_any_label_is_read_back(tmp_path_factory, label, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([["case", "pet"], [label, "p"]])
    assert read(tmp_path_factory.mktemp("manifest"), text.getvalue())[0].labels == {"case": label}


def test_a_remark_may_run_over_lines(tmp_path):
    [row] = read(tmp_path, 'case,pet,note\na,b,"moved\nonce, or twice"')
    assert row.labels["note"] == "moved\nonce, or twice"
