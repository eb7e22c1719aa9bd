"""A job's inputs without the job, for a plugin's other hooks."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.pipeline.cases import Finder
from sparsepet_clinical.pipeline.load import Loaded
from sparsepet_clinical.pipeline.match import Match
from sparsepet_clinical.plugin.contract import Plugin, Settings, no_progress
from sparsepet_clinical.plugin.result import Input


@contextmanager
def inputs_with(file: Path, among: Path, plugin: Plugin, settings: Settings) -> Iterator[Mapping[str, Input]]:
    """What `run` would be given, of all that lies under `among`, in the job that reads `file`."""

    def reads_it(one: Match | None) -> bool:
        return one is not None and any(file in header.files for header in one.inputs.values())

    with tempfile.TemporaryDirectory(prefix="sparsepet-") as name:
        scratch = Path(name)
        cases = Finder([plugin], {}, None, scratch / "out", scratch, settings.model_dump()).among([among], None)
        found = next((case.inputs for case in cases if reads_it(case.inputs)), None)
        if found is None:
            raise InputError(next((case.error for case in cases if case.error), f"{plugin.name} cannot take {file}."))
        yield Loaded(plugin, settings, found.inputs, scratch, no_progress).inputs
