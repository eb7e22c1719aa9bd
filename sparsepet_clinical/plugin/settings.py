"""Validation and help, both generated from a settings class."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import to_jsonable_python

from sparsepet_clinical.errors import InputError

_Model = TypeVar("_Model", bound=BaseModel)


def validate_settings(kind: type[_Model], values: Mapping[str, Any], where: str) -> _Model:
    """Build `kind` from text or typed values. A mistake is named by `where` and its key."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        if first["type"] == "extra_forbidden":
            known = f" Known: {', '.join(kind.model_fields) or 'none'}." if len(first["loc"]) == 1 else ""
            raise InputError(f"{where}: {key} is not a setting.{known}") from None
        cause = first["msg"].removeprefix("Value error, ").replace("a valid tuple", "a list").rstrip(".")
        found = f" = {first['input']!r}" if isinstance(first["input"], str | int | float) else ""
        raise InputError(f"{where}: {key}{found}: {cause}." if key else f"{where}: {cause}.") from None


def describe_settings(kind: type[BaseModel]) -> Iterator[tuple[str, Any, str]]:
    """The name, default (as JSON has it, or None) and meaning of each setting."""
    schema = kind.model_json_schema()
    for name, field in kind.model_fields.items():
        default = None if field.is_required() else to_jsonable_python(field.get_default(call_default_factory=True))
        choices = list(_choices(schema["properties"][name], schema.get("$defs", {})))
        meaning = " ".join((field.description or "").split())
        if len(choices) > 1:
            meaning = f"{meaning} One of: {', '.join(choices)}.".lstrip()
        yield name, default, meaning


def _choices(schema: Mapping[str, Any], definitions: Mapping[str, Any]) -> Iterator[str]:
    yield from map(str, schema.get("enum", ()))
    if "$ref" in schema:
        yield from _choices(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    for option in schema.get("anyOf", ()):
        yield from _choices(option, definitions)
