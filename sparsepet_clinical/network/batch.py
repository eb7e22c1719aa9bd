"""Sending a list of files one by one, by whichever protocol."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from pynetdicom.status import STORAGE_SERVICE_CLASS_STATUS

from sparsepet_clinical.dicom.instance import Instance, read_instance
from sparsepet_clinical.errors import InputError
from sparsepet_clinical.network.failure import PeerError, is_lasting

Progress = Callable[[str, int, int], None]


class NotStoredError(Exception):
    """The peer answered, and did not store one object. The message follows the peer's name."""

    def __init__(self, words: str, *, lasting: bool) -> None:
        super().__init__(words)
        self.lasting = lasting


def status_error(status: int) -> NotStoredError:
    _, meaning = STORAGE_SERVICE_CLASS_STATUS.get(status, ("", "unknown"))
    return NotStoredError(f"answered with status 0x{status:04X} ({meaning})", lasting=is_lasting(status))


def sound_instances(files: Sequence[Path]) -> dict[Path, Instance]:
    instances = {path: read_instance(path) for path in files}
    for path, instance in instances.items():
        if instance.damage:
            raise InputError(f"{path.name} {instance.damage}, so nothing was sent.")
    return instances


def send_each(
    peer: object, instances: Mapping[Path, Instance], send: Callable[[Path, Instance], None], progress: Progress
) -> None:
    """An object that will never be taken does not hold back the others: a PACS without SR still gets the images."""
    failure, n_stored = None, 0
    for done, (path, instance) in enumerate(instances.items()):
        progress("Sending", done, len(instances))
        try:
            send(path, instance)
            n_stored += 1
        except NotStoredError as error:
            failure = error
            if not error.lasting:
                break
    if failure:
        raise PeerError(
            f"{peer} {failure}; {n_stored} of {len(instances)} objects were stored.", lasting=failure.lasting
        )
