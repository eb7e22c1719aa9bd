import json
from importlib.resources import files
from pathlib import Path

import jsonschema
import pytest

from sparsepet_clinical import api
from sparsepet_clinical.qa.record import ModelEntry, json_schema, read_record
from tests.support.toy_site import save_pet

RELEASED = Path(__file__).with_name("released")
SCHEMA = json.loads((files("sparsepet_clinical.qa") / "qa.schema.json").read_text())


def test_the_published_schema_is_the_records():
    assert json_schema() == SCHEMA, "Write qa.record.json_schema() to qa.schema.json."
    jsonschema.Draft202012Validator.check_schema(SCHEMA)


def test_a_new_record_fits_the_schema_and_a_wrong_one_does_not(tmp_path, toy_site):
    save_pet(tmp_path / "in")
    [outcome] = api.process(tmp_path / "in", tmp_path / "out", settings={"gain": 4})
    api.release(outcome.folder, "Seen", "a")
    record = json.loads((outcome.folder / "qa.json").read_text())
    jsonschema.validate(record, SCHEMA)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(record | {"verdict": "good"}, SCHEMA)


def test_a_record_of_the_first_release_opens_whole():
    written, record = json.loads((RELEASED / "qa.json").read_text()), read_record(RELEASED)
    jsonschema.validate(written, SCHEMA)
    assert record.model_dump(mode="json", exclude_unset=True) == written
    with_model = record.model_copy(update={"model": ModelEntry(name="m", sha256="0", trained_on_simulation=True)})
    assert [(s.held, s.from_model) for s in with_model.series] == [(True, True), (False, False), (True, True)]
    assert not any(series.from_model for series in record.series)


def test_a_record_of_a_later_release_is_not_misread(tmp_path):
    (tmp_path / "qa.json").write_text('{"format_version": 2}')
    with pytest.raises(api.InputError, match="that this release reads"):
        read_record(tmp_path)
