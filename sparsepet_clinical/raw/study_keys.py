"""The header keys that describe the scan: position, times, tracer and bed."""

import re
from datetime import datetime, timedelta

from sparsepet_clinical.dicom.radionuclides import radionuclide_named
from sparsepet_clinical.raw.interfile import OWN_PREFIX, Header, header_lines, plain
from sparsepet_clinical.tomography.scan_info import PatientPosition, ScanInfo

_ENTRIES = {"headin": "HF", "feetin": "FF"}
_ROTATIONS = {"supine": "S", "prone": "P"}
_UNSTATED = ("", "unknown", "other")
BED_KEY, _N_BEDS_KEY = "start horizontal bed position (mm)", "number of horizontal bed offsets"
_LEVELS = ("lower", "upper")
ZONE = re.compile(r"GMT *([+-]\d\d?):(\d\d) *\)", re.IGNORECASE)
_TIME = re.compile(r"([\d:]+)(?:\.(\d*))? *([+-]\d\d:?\d\d)?")
_MAX_SECONDS = 1e7
_YEARS = range(1900, 3000)


def scan_info(header: Header) -> ScanInfo:
    """What a STIR or Siemens header says of the scan. Both write 0 or -1 for a quantity that is not known."""

    def positive(*keys: str, most: float = 1e15) -> float | None:
        value = header.number(*keys)
        if value is not None and value > most:
            raise header.error(f"gives '{next(filter(header.get, keys))}' as {value:g}, but it is at most {most:g}.")
        return value if value is not None and value > 0 else None

    radionuclide = header.get("radionuclide name[1]", "isotope name")
    known = radionuclide_named(radionuclide or "")
    half_life_s = positive("radionuclide halflife (sec)[1]", "isotope gamma halflife (sec)")
    branching = positive("radionuclide branching factor[1]", "isotope branching factor", most=1)
    start = moment_of(header, "study")
    delay_s = positive("image relative start time (sec)[1]", "image relative start time (sec)", most=_MAX_SECONDS)
    lower, upper = (positive(f"energy window {end} level (keV)[1]", f"energy window {end} level[1]") for end in _LEVELS)
    vendor = "Siemens" if header.get("SMS-MI header name space") else header.get("raw data vendor") or ""
    injected_bq = positive("tracer activity at time of injection (Bq)")
    return ScanInfo(
        position=_position(header),
        start=start and start + timedelta(seconds=delay_s or 0),
        duration_s=positive("image duration (sec)[1]", "image duration (sec)", most=_MAX_SECONDS),
        radionuclide=None if (radionuclide or "").lower() in _UNSTATED else radionuclide,
        half_life_s=half_life_s or (known.half_life_s if known else None),
        branching_fraction=branching or (known.branching_fraction if known else None),
        tracer=header.get("radiopharmaceutical"),
        injected_bq=injected_bq,
        # Without a dose, Siemens writes the last midnight as the injection.
        injection=moment_of(header, "tracer injection") if injected_bq or vendor != "Siemens" else None,
        simulated=header.word("simulated") == "yes",
        vendor=vendor,
        serial_number=header.get("scanner serial number") or "",
        bed_mm=header.number(BED_KEY),
        n_beds=header.count(_N_BEDS_KEY, 0) or None,
        energy_window_kev=(lower, upper) if lower and upper and lower < upper else None,
        kept_fraction=_kept_fraction(header),
        in_utc=header.word("times in UTC") == "yes" or _zone(header, "study") is not None,
    )


def _kept_fraction(header: Header) -> float:
    fraction = header.number("kept fraction")
    if fraction is not None and not 0 < fraction <= 1:
        raise header.error(f"records a kept fraction of {fraction:g}, which is not between 0 and 1.")
    return fraction or 1.0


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


def moment_of(header: Header, event: str) -> datetime | None:
    """From the keys `<event> date` and `<event> time`. It is in UTC if the header names a zone."""
    date, time = header.get(f"{event} date"), header.get(f"{event} time")
    if date is None or time is None:
        return None
    whole, fraction, _ = found.groups("") if (found := _TIME.fullmatch(time)) else ("", "", "")
    try:
        moment = datetime.strptime(f"{date} {whole}.{fraction[:6] or 0}", "%Y:%m:%d %H:%M:%S.%f")
    except ValueError:
        moment = datetime.min
    if moment.year not in _YEARS:
        raise header.error(f"gives the {event} as {date[:20]!r} {time[:20]!r}, not as yyyy:mm:dd hh:mm:ss.")
    zones = (_zone(header, each) for each in (event, "study"))
    return moment - next((zone for zone in zones if zone is not None), timedelta())


def _zone(header: Header, event: str) -> timedelta | None:
    """How far ahead of UTC a time is: by STIR's `10:00:00.00-0500`, or Siemens' `study time (hh:mm:ss GMT-05:00)`."""
    if (found := _TIME.fullmatch(header.get(f"{event} time") or "")) and found[3]:
        return _offset(found[3][:3], found[3][-2:])
    for line in header.text.splitlines():
        key = line.partition(":=")[0]
        if (zone := ZONE.search(key)) and plain(key) == plain(f"{event} time"):
            return _offset(zone[1], zone[2])
    return None


def _offset(signed_hours: str, minutes: str) -> timedelta:
    return timedelta(hours=int(signed_hours), minutes=int(signed_hours[0] + minutes))


def study_entries(info: ScanInfo) -> dict[str, object]:
    """`info` under Siemens' keys, and under ours where Siemens has none. None stands for no line."""
    entries: dict[str, object] = {
        "patient orientation": info.position,
        "image duration (sec)": info.duration_s,
        BED_KEY: info.bed_mm,
        "isotope name": info.radionuclide,
        "isotope gamma halflife (sec)": info.half_life_s,
        "isotope branching factor": info.branching_fraction,
        "radiopharmaceutical": info.tracer,
        "tracer activity at time of injection (Bq)": info.injected_bq,
        "simulated": "yes" if info.simulated else None,
        "raw data vendor": info.vendor or None,
        "scanner serial number": info.serial_number or None,
        _N_BEDS_KEY: info.n_beds,
        "kept fraction": None if info.kept_fraction == 1 else info.kept_fraction,
        "times in UTC": "yes" if info.in_utc else None,
    }
    for end, level in zip(_LEVELS, info.energy_window_kev or (None, None), strict=True):
        entries[f"energy window {end} level (keV)[1]"] = level
    for event, moment in (("study", info.start), ("tracer injection", info.injection)):
        entries[f"{event} date"] = moment and f"{moment:%Y:%m:%d}"
        entries[f"{event} time"] = moment and moment.time().isoformat()
    return entries


def study_lines(info: ScanInfo) -> list[str]:
    """The lines of a STIR header from which `scan_info` gives `info` back."""
    own = study_entries(info)
    stir: dict[str, object] = {"number of time frames": 1, BED_KEY: own.pop(BED_KEY)}
    if position := own.pop("patient orientation"):
        stir["patient orientation"] = "head_in" if str(position).startswith("HF") else "feet_in"
        stir["patient rotation"] = "supine" if str(position).endswith("S") else "prone"
    if duration_s := own.pop("image duration (sec)"):
        stir |= {"image duration (sec)[1]": duration_s, "image relative start time (sec)[1]": 0}
    return header_lines(stir) + header_lines(own, OWN_PREFIX)
