"""`accept`: allow a model's images to be delivered."""

from typing import Annotated

import typer

from sparsepet_clinical.cli.options import NodeArgument, operator_name


def accept(
    folder: NodeArgument,
    plugin: Annotated[str, typer.Argument(metavar="PLUGIN", help="Whose model, as node.toml sets it.")],
    sha256: Annotated[
        str | None, typer.Option(metavar="HASH", help="The model's hash or its beginning, where there are several.")
    ] = None,
) -> None:
    """Record that the site has accepted a model for delivery.

    Until then the node holds that model's images, and sends only reports and what was made without it.
    """
    from sparsepet_clinical.node import acceptance

    print("\n".join(acceptance.accept(folder, plugin, operator=operator_name(), sha256=sha256)))
