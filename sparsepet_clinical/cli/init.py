"""`init`: configure a new node."""

import shlex
from typing import Annotated

import typer

from sparsepet_clinical.cli.options import NodeArgument


def init(
    folder: NodeArgument,
    port: Annotated[int | None, typer.Option(metavar="N", help="The port to listen on. [default: 11112]")] = None,
    allow: Annotated[
        list[str] | None, typer.Option(metavar="AE@HOST", help="A sender to let in. May be repeated.")
    ] = None,
    send_to: Annotated[
        list[str] | None,
        typer.Option(metavar="AE@HOST:PORT", help="Where results go, or a DICOMweb URL. May be repeated."),
    ] = None,
    fetch_from: Annotated[
        list[str] | None, typer.Option(metavar="AE@HOST:PORT", help="A PACS to ask for series that a job lacks.")
    ] = None,
    ae_title: Annotated[str | None, typer.Option(metavar="AE", help="The node's own. [default: SPARSEPET]")] = None,
) -> None:
    """Write a commented DIR/node.toml for a new node."""
    from sparsepet_clinical.node.config import NodeConfig
    from sparsepet_clinical.node.config_template import write_config
    from sparsepet_clinical.node.folder import require_local
    from sparsepet_clinical.plugin.discovery import discover
    from sparsepet_clinical.plugin.settings import validate_settings

    given = {"port": port, "allow": allow, "send_to": send_to, "fetch_from": fetch_from, "ae_title": ae_title}
    config = validate_settings(NodeConfig, {key: value for key, value in given.items() if value is not None}, "init")
    require_local(folder)
    installed, quoted = discover(), shlex.quote(str(folder))
    print(f"Wrote {write_config(folder, config, installed)}.")
    if not config.allow:
        print("No sender is named yet, so the node takes any program on this machine and none elsewhere.")
    if not config.send_to:
        print(f"No destination is set yet, so results will stay in {folder / 'jobs'}.")
    print(f"A study is removed {config.retention.days} days after its results are delivered; retention.days sets that.")
    print(f"Start the node with: sparsepet-clinical serve {quoted}")
    print("A learned image is held until you accept its model. Reports and no-network images go out meanwhile.")
    print("When your site has validated a plugin's model, record that with:")
    for name in installed.plugins:
        print(f"  sparsepet-clinical accept {quoted} {name}")
