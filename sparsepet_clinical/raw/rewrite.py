"""Copies of headers with some values changed, and of a norm and maps under names that say nothing of a patient."""

import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from sparsepet_clinical.raw.interfile import OWN_PREFIX, Header, header_lines, plain
from sparsepet_clinical.raw.parts import Part
from sparsepet_clinical.raw.raw_file import RawFile

_NAMES = {
    Part.NORM: ("norm.n.hdr", "norm.n"),
    Part.MU_MAP: ("mu_map.hv", "mu_map.v"),
    Part.HARDWARE_MAP: ("hardware_map.hv", "hardware_map.v"),
    Part.GE_NORM: ("norm.rdf",),
    Part.GE_GEOMETRIC: ("geometric.rdf",),
}


def rewritten(header: Header, changes: Mapping[str, object]) -> str:
    """The header's text with new values in place. A key that it lacks gets a line of ours, and None removes one."""
    values = {plain(key): value for key, value in changes.items()}
    lines: list[str] = []
    found = set()
    for line in filter(None, re.split("[\r\n\0]+", header.text)):
        key = line.partition(":=")[0].strip()
        found.add(name := plain(key.removeprefix(OWN_PREFIX)))
        lines += header_lines({key: values[name]}) if name in values else [line]
    own = header_lines({key: value for key, value in changes.items() if plain(key) not in found}, OWN_PREFIX)
    return "\n".join([lines[0], *own, *lines[1:], ""])


def copy_corrections(companions: Mapping[Part, RawFile], folder: Path) -> None:
    """The norm and the maps, which hold for any part of a scan's counts."""
    for part in _NAMES.keys() & companions.keys():
        file, names = companions[part], _NAMES[part]
        if file.wrapper:
            stem = names[0].partition(".")[0]
            names = (f"{stem}.{'ptd' if file.wrapper.is_ptd else 'dcm'}", f"{stem}.bf")
        for path, name in zip(file.files, names, strict=False):
            shutil.copyfile(path, folder / name)
        if file.header and not file.wrapper:
            (folder / names[0]).write_text(rewritten(file.header, {"name of data file": names[1]}), encoding="utf-8")
