"""What a job gives back to Python."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.library.series import Series
from sparsepet_clinical.qa.record import QaRecord
from sparsepet_clinical.qa.verdict import Verdict


class HeldError(InputError):
    """An image that failed QA was asked for as if it had passed."""


class QaWarning(UserWarning):
    """A job's verdict is not `pass`."""


@dataclass(frozen=True, eq=False)
class Output:
    """One job's images by name, as the plugin made them, and its QA."""

    record: QaRecord = field(repr=False)
    """What `qa.json` holds."""
    images: Mapping[str, Series]
    """Those that would be delivered."""
    held: Mapping[str, Series]
    """Those that QA holds."""
    folder: Path = field(repr=False)
    """The job's folder, which lasts as long as one of its images does."""

    def __repr__(self) -> str:
        return f"<Output of {self.record.plugin}: {self.verdict}, images {list(self.images)}, held {list(self.held)}>"

    @property
    def image(self) -> Series:
        """The result. It raises `HeldError` if QA failed."""
        name = self.record.result.name
        if name in self.held:
            raise HeldError(f"QA failed: {self.record.reasons[0]} To look at the image, take .held[{name!r}].")
        return self.images[name]

    @property
    def verdict(self) -> Verdict:
        return self.record.verdict

    @property
    def metrics(self) -> dict[str, float | None]:
        return {metric.name: metric.value for metric in self.record.metrics}
