"""`send`: C-STORE files to a peer."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.network.peer import DEFAULT_AE_TITLE, Destination


def send(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="A DICOM file, folder or zip.")],
    peer: Annotated[str, typer.Argument(metavar="AE@HOST:PORT", help="The node or PACS to send to.")],
    ae_title: Annotated[str, typer.Option(metavar="AE", help="The AE title to send as.")] = DEFAULT_AE_TITLE,
) -> None:
    """Send DICOM files to a node or PACS.

    A series that QA held is sent only if PATH names its own folder.
    """
    from sparsepet_clinical.cli.progress import progress_bars
    from sparsepet_clinical.network.store import StoreClient
    from sparsepet_clinical.pipeline.outgoing import outgoing_files

    destination = Destination.parse(peer)
    client = StoreClient(ae_title, destination)
    with TemporaryDirectory() as scratch, progress_bars() as progress:
        files, n_held = outgoing_files(path, Path(scratch))
        if not files:
            advice = "Its only series were held by QA." if n_held else "Wrap raw files with `pack` first."
            raise InputError(f"{path} holds no DICOM to send. {advice}")
        client.send(files, progress)
    print(f"Sent {len(files)} object{'s' * (len(files) > 1)} to {destination}.")
    if n_held:
        print(f"Left out {n_held} series that QA held.")
