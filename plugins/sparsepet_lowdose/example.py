"""The study that `demo` sends: a made-up head, with lesions that its MR does not show."""

from sparsepet_clinical.api import Volume
from sparsepet_clinical.plugin import Progress, SeriesKind
from sparsepet_lowdose.settings import SimulateSettings
from sparsepet_lowdose.simulated_subject import SimulatedSubject


def example(full: bool, progress: Progress) -> dict[SeriesKind, Volume]:
    """A brain is of one size, so `full` changes nothing."""
    progress("Simulating a brain scan", 0, 1)
    subject = SimulatedSubject(None, SimulateSettings(seed=7, lesions=3), 0)
    return {SeriesKind.PET: subject.low_dose()} | {SeriesKind(name): image for name, image in subject.mr().items()}
