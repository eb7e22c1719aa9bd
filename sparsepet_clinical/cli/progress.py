"""Progress bars on stderr."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from sparsepet_clinical.plugin.contract import Progress


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """Show a bar for the current stage. Where stderr is no terminal, name each stage as it starts."""
    console = Console(stderr=True)
    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
        bars.TimeRemainingColumn(),
    )
    live = console.is_terminal
    with bars.Progress(
        *columns, console=console, transient=True, disable=not live, redirect_stdout=Console().is_terminal
    ) as display:
        task = display.add_task("", total=None)
        current = None

        def report(stage: str, done: int, total: int, /) -> None:
            nonlocal current
            if stage != current:
                current = stage
                display.reset(task, description=stage)
                if not live:
                    console.out(f"{stage} ...", highlight=False)
            display.update(task, completed=done, total=total)

        yield report
