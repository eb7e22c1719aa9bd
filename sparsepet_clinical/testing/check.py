"""All of the checks, in order."""

import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.library.jobs import jobs_among
from sparsepet_clinical.pipeline.failure import explain
from sparsepet_clinical.plugin.contract import Plugin, no_progress
from sparsepet_clinical.plugin.discovery import find_plugin
from sparsepet_clinical.plugin.settings import validate_settings
from sparsepet_clinical.qa.record import QaRecord
from sparsepet_clinical.qa.verdict import Verdict
from sparsepet_clinical.testing.declaration import declaration_breaches
from sparsepet_clinical.testing.trial import trial


class ContractError(AssertionError):
    """Lists every breach that was found."""

    def __init__(self, plugin: str, breaches: Iterable[str]) -> None:
        self.breaches = list(dict.fromkeys(breaches))
        super().__init__("\n- ".join([f"The plugin {plugin} breaks the contract:", *self.breaches]))


def check_plugin(
    name: str,
    study: str | Path | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
    out: str | Path | None = None,
) -> list[QaRecord]:
    """Check an installed plugin's declaration, and run each job of `study` twice. Raise `ContractError`, or return QA.

    `study` is anything that `process` takes, and by default the plugin's own example. `out` keeps the jobs' folders.
    """
    __tracebackhide__ = True
    try:
        plugin = find_plugin(name)
    except InputError as error:
        raise ContractError(name, [str(error)]) from None
    breaches, records = list(declaration_breaches(plugin)), []
    with tempfile.TemporaryDirectory(prefix="sparsepet-") as temporary:
        scratch = Path(temporary)
        try:
            chosen = validate_settings(plugin.run.settings, settings or {}, name)
            path = _example(plugin, scratch / "example") if study is None else Path(study)
            for job in jobs_among([path], plugin, chosen, scratch, {}):
                records.append(trial(plugin, job, Path(out or scratch / "out"), scratch, breaches.append))
        except Exception as error:
            raise ContractError(name, [*breaches, f"No job could be finished. {explain(error)}"]) from error
    if study is None and not settings:
        breaches += (f"Its own example fails QA: {one.reasons[0]}" for one in records if one.verdict is Verdict.FAIL)
    if breaches:
        raise ContractError(name, breaches)
    return records


def _example(plugin: Plugin, folder: Path) -> Path:
    from sparsepet_clinical.demo.study import write_study  # It may load torch.

    if plugin.example is None:
        raise InputError("There is nothing to run it on. Give check_plugin a study, or the plugin an example.")
    folder.mkdir()
    write_study(folder, plugin.name, plugin.example(False, no_progress), no_progress)
    return folder
