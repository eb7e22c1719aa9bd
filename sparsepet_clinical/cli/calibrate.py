"""`calibrate`: commission a scanner from phantom scans."""

from pathlib import Path
from typing import Annotated

import typer

from sparsepet_clinical.cli.options import parse_assignments


def _list_settings(wanted: bool) -> None:
    if wanted:
        from sparsepet_clinical.calibration.settings import CalibrateSettings
        from sparsepet_clinical.plugin.settings import describe_settings

        for name, default, meaning in describe_settings(CalibrateSettings):
            typer.echo(f"{name}{'' if default in (None, '') else f' = {default}'}: {meaning}")
        raise typer.Exit


def calibrate(
    inputs: Annotated[
        list[Path], typer.Argument(metavar="INPUT...", help="The phantoms' raw data, norm and console images.")
    ],
    out: Annotated[Path, typer.Option("--out", metavar="FILE", help="The record to write, such as scanner.json.")],
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="An assay value or other setting. May be repeated."),
    ] = None,
    settings: Annotated[
        bool, typer.Option("--settings", callback=_list_settings, is_eager=True, help="List the settings.")
    ] = False,
) -> None:
    """Commission a scanner from phantom scans.

    A uniform cylinder gives the factor to Bq/ml. An asymmetric phantom with the console's image of it gives the
    flips, rotation and offsets. For example:

    \b
      calibrate phantoms --out scanner.json --set activity=74MBq --set activity_time=14:05
        --set volume=6283ml --set diameter=20cm --set length=20cm --set wall=3mm
        --set hardware_map=table_per_cm.nii.gz
    """
    from sparsepet_clinical.calibration.settings import CalibrateSettings
    from sparsepet_clinical.plugin.settings import validate_settings

    values = parse_assignments(assignments)
    validate_settings(CalibrateSettings, values, "calibrate")  # A typing mistake need not wait for torch to load.

    from sparsepet_clinical.calibration import commission
    from sparsepet_clinical.calibration.summary import summarise
    from sparsepet_clinical.cli.progress import progress_bars

    with progress_bars() as progress:
        done = commission.calibrate(inputs, out, values, progress)
    lines = [*summarise(done.record), *(("Warning", warning) for warning in done.warnings)]
    for label, text in [*lines, ("Record", str(out)), ("Picture", str(done.picture))]:
        typer.echo(f"{label + ':':<14}{text}")
    typer.echo(f"Look at the picture, and then give sparse-sinogram the setting calibration={out}")
