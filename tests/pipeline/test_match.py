from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sparsepet_clinical.dicom.header import Patient, SeriesHeader, SeriesKind
from sparsepet_clinical.pipeline.match import match, objection
from sparsepet_clinical.plugin import Role, Scope
from tests.support.toy_plugins import TOY, takes

ANNA = Patient("1", "A", "Doe^Anna", "19700101")
NOON = datetime(2025, 3, 1, 12)
NORM = Role("norm", takes(SeriesKind.OTHER), scope=Scope.SCANNER)
WITH_NORM = replace(TOY, roles=(TOY.roles[0], NORM))
WITH_FA = replace(TOY, roles=(*TOY.roles, Role("fa", takes(SeriesKind.FA), required=False)))


def series(kind, uid, minutes=0, **fields):
    defaults = {"patient": ANNA, "study_uid": "1.1", "scanner": "mMR 7", "acquired": NOON + timedelta(minutes=minutes)}
    defaults["files"] = (Path(uid, "file"),)
    return SeriesHeader(kind=SeriesKind(kind), modality="", series_uid=uid, **defaults | fields)


PET = series("pet", "2.1", frame_of_reference_uid="3.1")


def test_each_primary_makes_a_match_and_optional_roles_may_stay_empty():
    t1, other = series("t1", "2.2"), series("pet", "2.3", study_uid="1.2")
    first, second = match(WITH_FA, [t1, PET, other])
    assert (first.inputs, first.unfilled, first.blocked) == ({"pet": PET, "t1": t1}, ("fa",), None)
    assert (second.inputs, second.unfilled, second.warnings) == ({"pet": other}, ("t1", "fa"), ())


@pytest.mark.parametrize("change", [{"id": "2"}, {"issuer": "B"}, {"name": "Doe^Bea"}, {"birth_date": "19710101"}])
def test_another_patient_under_the_same_study_uid_never_joins(change):
    [one] = match(TOY, [PET, series("t1", "2.2", patient=replace(ANNA, **change))])
    assert list(one.inputs) == ["pet"]


def test_a_name_that_differs_only_in_case_and_padding_or_is_blank_joins():
    for name in ("DOE^ANNA^^", ""):
        [one] = match(TOY, [PET, series("t1", "2.2", patient=replace(ANNA, name=name))])
        assert "t1" in one.inputs


def test_a_blank_id_joins_nothing():
    [one] = match(TOY, [replace(PET, patient=Patient()), series("t1", "2.2", patient=Patient())])
    assert list(one.inputs) == ["pet"]


def test_the_frame_of_reference_decides_first_and_then_the_time():
    near, far = series("t1", "2.2", 5), series("t1", "2.3", -20)
    same_frame = series("t1", "2.4", 40, frame_of_reference_uid="3.1")
    assert match(TOY, [far, near, PET])[0].inputs["t1"] == near
    assert match(TOY, [far, near, same_frame, PET])[0].inputs["t1"] == same_frame


def test_a_tie_leaves_an_optional_role_empty_and_blocks_a_required_one():
    study = [PET, series("t1", "2.2", 5), series("t1", "2.3", -5)]
    [one] = match(TOY, study)
    assert one.unfilled == ("t1",)
    assert "2 series suit the role t1 equally" in one.warnings[0]
    required = replace(TOY, roles=(TOY.roles[0], replace(TOY.roles[1], required=True)))
    assert "equally" in match(required, study)[0].blocked
    assert match(required, [PET])[0].blocked == "No series fills the role t1."


def test_damage_blocks_a_primary_and_is_reported_for_an_optional_series():
    assert match(TOY, [replace(PET, problem="Slice 3 is missing.")])[0].blocked == "Slice 3 is missing."
    [one] = match(TOY, [PET, series("t1", "2.2", problem="Slice 3 is missing.")])
    assert one.blocked is None
    assert one.warnings == ("A series for the role t1 was left out: Slice 3 is missing.",)


def test_a_learned_series_fills_no_role_and_no_plugin_takes_its_own_output():
    assert match(TOY, [replace(PET, learned=True)]) == []
    assert match(TOY, [PET, series("t1", "2.2", learned=True)])[0].unfilled == ("t1",)
    assert match(TOY, [replace(PET, made_by="toy")]) == []
    assert len(match(TOY, [replace(PET, made_by="toy-raw")])) == 1
    assert "made by a model" in objection(TOY.roles[0], replace(PET, learned=True))


def test_a_scanner_role_takes_that_scanners_latest_series_before_the_scan():
    def norm(uid, minutes, **fields):
        return series("other", uid, minutes, patient=Patient("QC"), study_uid="1.9", **fields)

    old, latest, later, foreign = norm("4.1", -900), norm("4.2", -300), norm("4.3", 1), norm("4.4", -1, scanner="mMR 8")
    assert match(WITH_NORM, [old, foreign, later, latest, PET])[0].inputs["norm"] == latest
    assert match(WITH_NORM, [foreign, later, PET])[0].blocked == "No series fills the role norm."


def test_unidentified_files_match_only_within_their_folder():
    def loose(kind, path):
        return SeriesHeader(kind=SeriesKind(kind), files=(Path(path),), modality="PT")

    norm = loose("other", "a/norm")
    first, second = match(WITH_NORM, [loose("pet", "a/scan"), loose("pet", "b/scan"), norm])
    assert first.inputs["norm"] == norm
    assert second.blocked


patients = st.builds(Patient, *(st.sampled_from(values) for values in (["", "1", "1"], ["", "A"], ["", "X", "Y"])))
studies = st.lists(st.tuples(st.sampled_from(["pet", "t1", "fa"]), patients, st.integers(-2, 2)), max_size=9)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(studies, st.randoms(use_true_random=False))
def test_patients_never_mix_and_order_never_matters(drawn, random):
    headers = [series(kind, f"2.{n}", minutes, patient=who) for n, (kind, who, minutes) in enumerate(drawn)]
    matches = match(WITH_FA, headers)
    for one in (one for one in matches if len(one.inputs) > 1):
        people = [header.patient for header in one.inputs.values()]
        assert {(who.id, who.issuer) for who in people} == {("1", one.primary.patient.issuer)}
        assert len({who.name for who in people} - {""}) <= 1
    random.shuffle(headers)
    assert {m.primary: m for m in match(WITH_FA, headers)} == {m.primary: m for m in matches}
