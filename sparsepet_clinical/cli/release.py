"""`release`: let out a result of `process` that QA held."""

from pathlib import Path
from typing import Annotated

import typer

from sparsepet_clinical.cli.options import operator_name
from sparsepet_clinical.errors import InputError


def release(
    folder: Annotated[Path, typer.Argument(metavar="JOB_FOLDER", help="The folder that has qa.json and held/.")],
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why the result can be used. It is kept in qa.json.")],
) -> None:
    """Release a result of `process` that QA held. For a node's, use `jobs release`."""
    from sparsepet_clinical.cli.outcomes import print_record
    from sparsepet_clinical.node.folder import LEDGER_NAME
    from sparsepet_clinical.pipeline.release import release as release_result

    for node in (folder.resolve(), *folder.resolve().parents[:2]):
        if (node / LEDGER_NAME).exists():
            raise InputError(f"{folder} is a node's. Use `jobs release {node} JOB`, so that the node delivers it.")
    record = release_result(folder, reason, operator_name())
    print("Released. The verdict stays fail.")
    print_record(folder, record)
