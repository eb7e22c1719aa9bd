"""The `sparsepet-clinical` command. Each command imports what is heavy only when it runs."""

import atexit
import gc
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from sparsepet_clinical import __version__
from sparsepet_clinical.cli import jobs
from sparsepet_clinical.cli.accept import accept
from sparsepet_clinical.cli.audit import audit
from sparsepet_clinical.cli.calibrate import calibrate
from sparsepet_clinical.cli.convert import convert
from sparsepet_clinical.cli.demo import demo
from sparsepet_clinical.cli.doctor import doctor
from sparsepet_clinical.cli.hooks import evaluate, export_onnx, simulate, train
from sparsepet_clinical.cli.init import init
from sparsepet_clinical.cli.inspect import inspect
from sparsepet_clinical.cli.pack import pack
from sparsepet_clinical.cli.page import page
from sparsepet_clinical.cli.plugins import plugins
from sparsepet_clinical.cli.process import process
from sparsepet_clinical.cli.release import release
from sparsepet_clinical.cli.send import send
from sparsepet_clinical.cli.serve import serve
from sparsepet_clinical.cli.sparsify import sparsify
from sparsepet_clinical.errors import InputError


class _OneLineErrors(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (InputError, OSError) as error:
            typer.echo(f"Error: {' '.join(str(error).split())}", err=True)
            raise typer.Exit(1) from None


app = typer.Typer(
    cls=_OneLineErrors,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _command in (
    *(demo, process, release, inspect, convert, plugins),
    *(init, serve, accept, page, audit, doctor, pack, send),
    *(calibrate, sparsify, simulate, train, evaluate, export_onnx),
):
    app.command()(_command)
app.add_typer(jobs.app, name="jobs")


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(__version__)
        raise typer.Exit


@app.callback()
def _main(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Reconstruct and restore PET/MR data. Research software, not a cleared medical device."""
    atexit.register(gc.freeze)  # Or Python would end by searching every library that was loaded for garbage.
