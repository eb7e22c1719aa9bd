"""What every mMR header must say."""

from collections.abc import Mapping

from sparsepet_clinical.raw.interfile import Header
from sparsepet_clinical.tomography.scanner import MMR, known_scanner

MAX_RING_DIFFERENCE = 60
MAX_BED_TRAVEL_MM = 1.0


def check_scanner(header: Header, what: str) -> None:
    # Only the mMR's older headers name no system.
    system = header.get("originating system") or "2008"
    if known_scanner(system) != MMR:
        raise header.error(f"is {what} from the unknown scanner {system[:40]!r}; only the mMR's (2008) is read.")


def check_sampling(header: Header, what: str, sizes: Mapping[str, int]) -> None:
    common = {"number of rings": MMR.n_rings, "maximum ring difference": MAX_RING_DIFFERENCE}
    for key, expected in (common | dict(sizes)).items():
        if (found := header.count(key)) != expected:
            raise header.error(f"gives '{key}' as {found}, but mMR {what} has {expected}.")
    if header.count("number of TOF time bins", 1) > 1:
        raise header.error("holds time-of-flight bins, which the mMR does not record.")


def check_still_bed(header: Header) -> None:
    start, end = (header.number(f"{which} horizontal bed position (mm)") for which in ("start", "end"))
    moved = start is not None and end is not None and abs(end - start) > MAX_BED_TRAVEL_MM
    if moved or header.word("horizontal bed translation").startswith("contin"):
        raise header.error("describes a bed that moves during the scan. Acquire each bed position as its own file.")
