"""`send`: files to a peer, by C-STORE or STOW-RS."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import typer

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.network.peer import DEFAULT_AE_TITLE, Destination, parse_destination


def _file(meaning: str) -> Any:
    return typer.Option(metavar="FILE", help=meaning)


def send(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="A DICOM file, folder or zip.")],
    peer: Annotated[str, typer.Argument(metavar="AE@HOST:PORT", help="The node or PACS, or its DICOMweb URL.")],
    ae_title: Annotated[str, typer.Option(metavar="AE", help="The AE title to send as.")] = DEFAULT_AE_TITLE,
    tls: Annotated[bool, typer.Option("--tls", help="Use TLS. Each of the next three implies it.")] = False,
    ca: Annotated[Path | None, _file("Who signed the peer's certificate (PEM), if the system does not know.")] = None,
    certificate: Annotated[Path | None, _file("The certificate to show to the peer (PEM).")] = None,
    key: Annotated[Path | None, _file("Its private key (PEM).")] = None,
    user: Annotated[str | None, typer.Option(metavar="NAME", help="The user to log in to DICOMweb as.")] = None,
    password_file: Annotated[Path | None, _file("Holds that user's password.")] = None,
    token_file: Annotated[Path | None, _file("Holds a bearer token for DICOMweb.")] = None,
) -> None:
    """Send DICOM files to a node or PACS.

    A series that QA held is sent only if PATH names its own folder.
    """
    from sparsepet_clinical.cli.progress import progress_bars
    from sparsepet_clinical.network.clients import client_for
    from sparsepet_clinical.network.settings import Login, Tls
    from sparsepet_clinical.pipeline.outgoing import outgoing_files
    from sparsepet_clinical.plugin.settings import validate_settings

    destination, login = parse_destination(peer), None
    if tls or ca or certificate or key:
        if not (isinstance(destination, Destination) or destination.tls):
            raise InputError(f"{destination} does not use TLS. Write https://, or leave out the TLS options.")
        destination = replace(destination, tls=True)
    if user or password_file or token_file:
        if isinstance(destination, Destination):
            raise InputError(f"A login is for a DICOMweb URL, and {destination} is not one.")
        login = validate_settings(
            Login, {"user": user, "password_file": password_file, "token_file": token_file}, "Login"
        )
    identity = validate_settings(Tls, {"certificate": certificate, "key": key, "ca": ca}, "TLS")
    client = client_for(ae_title, destination, identity, login)
    with TemporaryDirectory() as scratch, progress_bars() as progress:
        files, n_held = outgoing_files(path, Path(scratch))
        if not files:
            advice = "Its only series were held by QA." if n_held else "Wrap raw files with `pack` first."
            raise InputError(f"{path} holds no DICOM to send. {advice}")
        client.send(files, progress)
    print(f"Sent {len(files)} object{'s' * (len(files) > 1)} to {destination}.")
    if n_held:
        print(f"Left out {n_held} series that QA held.")
