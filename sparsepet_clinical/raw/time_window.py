"""A stretch of a list: [start, stop) in seconds from the start of its frame."""

from dataclasses import replace
from datetime import timedelta

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.tomography.scan_info import ScanInfo

# A list's last time mark falls a little short of the duration that was prescribed.
_SLACK_S = 0.05


def windowed(info: ScanInfo, window_s: tuple[float, float] | None) -> ScanInfo:
    """The scan's description with the window's start and duration."""
    if window_s is None:
        return info
    start_s, stop_s, duration_s = *window_s, info.duration_s or 0
    if not 0 <= start_s < min(stop_s, duration_s) or not stop_s <= duration_s + _SLACK_S:
        raise InputError(f"The time window {start_s:g}:{stop_s:g} s is not a part of the scan's {duration_s:g} s.")
    start = info.start and info.start + timedelta(seconds=start_s)
    return replace(info, start=start, duration_s=min(stop_s, duration_s) - start_s)
