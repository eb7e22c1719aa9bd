"""A model is a folder: `manifest.json`, a card, and the files that the manifest hashes."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from sparsepet_clinical.errors import InputError

MANIFEST_NAME = "manifest.json"
SHIPPED_MODELS = Path(__file__).parent.parent / "onnx_models"


class Manifest(BaseModel):
    """`files` maps names to SHA-256 digests; `properties` belongs to the plugin."""

    model_config = ConfigDict(frozen=True)

    format_version: Literal[1] = 1
    name: str
    plugin: str
    trained_on_simulation: bool
    patient_data: bool = False
    files: dict[str, str]
    properties: dict[str, Any]


@dataclass(frozen=True)
class Model:
    """A model whose files match its manifest. `sha256` is the manifest's, and so covers them all."""

    folder: Path
    manifest: Manifest
    sha256: str


def file_sha256(path: Path) -> str:
    """The hex digest of a file, read in flat memory."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def load_model(folder: Path, plugin: str) -> Model:
    """Open the model in `folder`, checking that it is for `plugin` and that no file has changed."""
    path = folder / MANIFEST_NAME
    if not path.is_file():
        raise InputError(f"{folder} is not a model: it has no {MANIFEST_NAME}.")
    try:
        manifest = Manifest.model_validate_json(path.read_bytes())
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "its text"
        raise InputError(f"{path} is not a manifest that this version reads ({where}: {first['msg']}).") from None
    if manifest.plugin != plugin:
        raise InputError(f"The model in {folder} is for {manifest.plugin}, not for {plugin}.")
    present = {file.name: file for file in folder.iterdir() if file.is_file()}
    for name, digest in manifest.files.items():
        if name not in present or file_sha256(present[name]) != digest:
            raise InputError(f"{name} in {folder} is missing or differs from its manifest. Copy the model again.")
    return Model(folder, manifest, file_sha256(path))


def write_manifest(
    folder: Path,
    files: Iterable[str],
    *,
    name: str,
    plugin: str,
    trained_on_simulation: bool,
    properties: Mapping[str, Any],
    patient_data: bool = False,
) -> None:
    """Hash the named files of `folder` and write the manifest that makes it a model."""
    manifest = Manifest(
        name=name,
        plugin=plugin,
        trained_on_simulation=trained_on_simulation,
        patient_data=patient_data,
        files={file: file_sha256(folder / file) for file in files},
        properties=dict(properties),
    )
    (folder / MANIFEST_NAME).write_text(manifest.model_dump_json(indent=2) + "\n", encoding="utf-8")
