"""What the gate studies share: judging a job, keeping the trials so that a study can resume, and counting them."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.pipeline.gate import gate
from sparsepet_clinical.plugin import Result
from sparsepet_clinical.staging import staged_file

SOUND, REFUSED = "sound", "refused"
_OUTCOMES = ("pass", "warn", "fail", REFUSED)
_MIN_SPOILED, _MIN_FAILED_SHARE = 40, 0.95
_MIN_SOUND, _MAX_SOUND_FAILED_SHARE, _MAX_SOUND_WARNED_SHARE = 100, 0.02, 0.10

Conditions = Mapping[str, str | float]


@dataclass(frozen=True)
class Trial:
    """One job. `kind` is `SOUND` or names the spoiling; `outcome` is the gate's verdict, or `REFUSED`."""

    kind: str
    outcome: str
    conditions: Conditions = field(default_factory=dict)
    metrics: Mapping[str, float] = field(default_factory=dict)
    reasons: Sequence[str] = ()


def judged(kind: str, job: Callable[[], Result], conditions: Conditions) -> Trial:
    """Run a plugin's job and put its result through the gate."""
    try:
        result = job()
    except InputError as error:
        return Trial(kind, REFUSED, conditions, reasons=[str(error)])
    found = gate(result, (), {})
    values = {each.name: each.value for each in result.metrics}
    return Trial(kind, found.verdict.value, conditions, values, list(found.reasons))


def resumed(folder: Path, cases: Iterable[str], run_case: Callable[[str], Iterable[Trial]]) -> list[Trial]:
    """The trials of each named case, which is run only if `folder` does not hold it yet."""
    folder.mkdir(parents=True, exist_ok=True)
    trials = []
    for case in cases:
        path = folder / f"{case}.json"
        if not path.exists():
            with staged_file(path) as draft:
                draft.write_text(json.dumps([asdict(trial) for trial in run_case(case)], indent=1), encoding="utf-8")
        trials += [Trial(**fields) for fields in json.loads(path.read_text(encoding="utf-8"))]
    return trials


def _counted(trials: Iterable[Trial]) -> dict[str, Counter[str]]:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for trial in trials:
        counts[trial.kind][trial.outcome] += 1
    return counts


def _table(head: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (head, ["---"] * len(head), *rows))


def outcome_table(trials: Iterable[Trial]) -> str:
    """Markdown: each kind's outcomes."""
    rows = [(kind, n.total(), *(n[outcome] for outcome in _OUTCOMES)) for kind, n in _counted(trials).items()]
    return _table(("Kind", "Jobs", *map(str.capitalize, _OUTCOMES)), rows)


def detection_table(trials: Iterable[Trial], row: str, column: str) -> str:
    """Markdown: for each kind, the failed jobs out of all, against two of the conditions."""
    cells: dict[tuple[str, str | float], dict[str | float, list[bool]]] = defaultdict(lambda: defaultdict(list))
    for trial in trials:
        cells[trial.kind, trial.conditions[row]][trial.conditions[column]].append(trial.outcome == "fail")
    columns = sorted({value for line in cells.values() for value in line})
    rows = [(*key, *(f"{sum(cells[key][at])}/{len(cells[key][at])}" for at in columns)) for key in sorted(cells)]
    return _table(("Kind", row, *(f"{column} {value}" for value in columns)), rows)


def shortfalls(trials: Iterable[Trial]) -> list[str]:
    """Each way in which the study misses its targets. A refused job never met the gate, so it earns no credit."""
    found = []
    for kind, n in _counted(trials).items():
        n_judged = n.total() - n[REFUSED]
        if n_judged < (least := _MIN_SOUND if kind == SOUND else _MIN_SPOILED):
            found.append(f"{kind}: {n_judged} jobs reached the gate, of the {least} needed.")
        if kind != SOUND and n["fail"] < _MIN_FAILED_SHARE * n_judged:
            found.append(f"{kind}: only {n['fail']} of {n_judged} failed.")
        if kind == SOUND and n["fail"] + n[REFUSED] > _MAX_SOUND_FAILED_SHARE * n.total():
            found.append(f"{kind}: {n['fail'] + n[REFUSED]} of {n.total()} failed or were refused.")
        if kind == SOUND and n["warn"] > _MAX_SOUND_WARNED_SHARE * n.total():
            found.append(f"{kind}: {n['warn']} of {n.total()} warned.")
    return found
