"""The header keys that describe the scan: position, times and tracer."""

from datetime import datetime

from sparsepet_clinical.raw.interfile import OWN_PREFIX, Header, header_lines
from sparsepet_clinical.tomography.scan_info import PatientPosition, ScanInfo

_ENTRIES = {"headin": "HF", "feetin": "FF"}
_ROTATIONS = {"supine": "S", "prone": "P"}
_UNSTATED = ("", "unknown", "other")


def scan_info(header: Header) -> ScanInfo:
    """What a STIR or Siemens header says of the scan. Both write 0 or -1 for a quantity that is not known."""

    def positive(*keys: str) -> float | None:
        value = header.number(*keys)
        return value if value is not None and value > 0 else None

    radionuclide = header.get("radionuclide name[1]", "isotope name")
    return ScanInfo(
        position=_position(header),
        start=_moment(header, "study"),
        duration_s=positive("image duration (sec)[1]", "image duration (sec)"),
        radionuclide=None if (radionuclide or "").lower() in _UNSTATED else radionuclide,
        half_life_s=positive("radionuclide halflife (sec)[1]", "isotope gamma halflife (sec)"),
        branching_fraction=positive("radionuclide branching factor[1]", "isotope branching factor"),
        tracer=header.get("radiopharmaceutical"),
        injected_bq=positive("tracer activity at time of injection (Bq)"),
        injection=_moment(header, "tracer injection"),
        simulated=header.word("simulated") == "yes",
    )


def _position(header: Header) -> PatientPosition | None:
    entry, rotation = header.word("patient orientation"), header.word("patient rotation")
    code = _ENTRIES.get(entry, entry.upper()) + _ROTATIONS.get(rotation, rotation.upper())
    if code in list(PatientPosition):
        return PatientPosition(code)
    if entry in (*_ENTRIES, *_UNSTATED) and rotation in _UNSTATED[:2] and entry != "feetin":
        return None
    if entry in _UNSTATED and rotation == "supine":
        return None
    raise header.error(
        f"gives the patient's position as {entry[:20]!r}, {rotation[:20]!r}. "
        "It must be head_in or feet_in, and supine or prone."
    )


def _moment(header: Header, event: str) -> datetime | None:
    date, time = header.get(f"{event} date"), header.get(f"{event} time")
    if date is None or time is None:
        return None
    try:
        return datetime.strptime(f"{date} {time.partition('.')[0]}", "%Y:%m:%d %H:%M:%S")
    except ValueError:
        raise header.error(f"gives the {event} as {date[:20]!r} {time[:20]!r}, not as yyyy:mm:dd hh:mm:ss.") from None


def study_lines(info: ScanInfo) -> list[str]:
    """The header lines from which `scan_info` gives `info` back."""
    stir: dict[str, object] = {"number of time frames": 1}
    if info.position:
        stir["patient orientation"] = "head_in" if info.position.startswith("HF") else "feet_in"
        stir["patient rotation"] = "supine" if info.position.endswith("S") else "prone"
    if info.duration_s:
        stir |= {"image duration (sec)[1]": info.duration_s, "image relative start time (sec)[1]": 0}
    own: dict[str, object] = {
        "isotope name": info.radionuclide,
        "isotope gamma halflife (sec)": info.half_life_s,
        "isotope branching factor": info.branching_fraction,
        "radiopharmaceutical": info.tracer,
        "tracer activity at time of injection (Bq)": info.injected_bq,
        "simulated": "yes" if info.simulated else None,
    }
    for event, moment in (("study", info.start), ("tracer injection", info.injection)):
        if moment:
            own |= {f"{event} date": f"{moment:%Y:%m:%d}", f"{event} time": f"{moment:%H:%M:%S}"}
    return header_lines(stir) + header_lines(own, OWN_PREFIX)
