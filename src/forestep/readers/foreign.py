"""Formats that forestep does not read: what each is, and what to export in its place."""

import re
from pathlib import Path

_TO_CSV = "Export it as CSV from"
_UNPACK = "a compressed archive", "Unpack it, and give the files inside"
_HPF = "a Delsys EMGworks recording (.hpf)", f"{_TO_CSV} the Delsys File Utility"
_NO_RECORDING = "Give the file that holds the signals"
# The first bytes, what the file is, and what to do.
_BY_CONTENT = (
    (rb".{16}datx", *_HPF),
    (
        rb"U[\x50-\x5a].{9}U[\x50-\x5a].{9}U|Ua.{18}Ua.{18}U|Ua.{26}Ua.{26}U",
        "a WitMotion binary log",
        "Play it back in WitMotion's program, and save it there as CSV",
    ),
    (rb"\xfa\xff", "an Xsens binary log (.mtb)", "Export it as ASCII text from MT Manager"),
    (rb"TDSm", "a LabVIEW TDMS file", f"{_TO_CSV} LabVIEW or DIAdem"),
    (rb"MD\xfc\x03", "an Axivity recording (.cwa)", f"{_TO_CSV} OmGui"),
    (rb".{8}\.FIT", "a Garmin FIT file", f"{_TO_CSV} the FIT SDK's FitCSVTool"),
    (rb"POLY SAMPLE FILE", "a TMSi Poly5 recording", "Export it as EDF or XDF from TMSi's software"),
    (rb"Kaydara FBX|; FBX", "an FBX animation", "Export the markers as C3D or TRC"),
    (rb"\s*HIERARCHY\s+ROOT", "a BVH skeleton animation", "Export the markers as C3D, or the joint angles as CSV"),
    (rb".{0,400}:FULLY-SPECIFIED", "an Acclaim motion (.amc)", "Export the markers as C3D, or the angles as CSV"),
    (rb".{0,400}<mvnx", "an Xsens MVNX file", "Export it as Excel or C3D from MVN Analyze"),
    (rb"\s*(?:<\?xml|(?i:<!doctype html|<html))", "an XML file or a web page", "Export the signals as CSV"),
    (rb"version https://git-lfs", "a Git LFS pointer, and not the recording itself", "Run `git lfs pull` to fetch it"),
    (rb"ARROW1|FEA1", "a Feather file", "Save it as Parquet"),
    (rb"\x80[\x02-\x05]", "a Python pickle, which is not safe to open", "Save the table as Parquet or CSV"),
    (rb"\xd0\xcf\x11\xe0", "an old or password-protected Excel file", "Save it as .xlsx or .csv"),
    (rb"\x1f\x8b|7z\xbc\xaf|Rar!|\xfd7zXZ|BZh\d1AY|\x28\xb5\x2f\xfd", *_UNPACK),
    (rb"%PDF-|\x89PNG|\xff\xd8\xff", "a picture or a PDF", _NO_RECORDING),
    (rb"RIFF.{4}(?:WAVE|AVI )|.{4}ftyp", "a sound or video file", _NO_RECORDING),
)
# For formats with no published signature, and only once a file has proved unreadable.
_BY_SUFFIX = {
    ".zip": _UNPACK,
    ".json": ("a JSON document", "Save the samples as CSV, with a row for each"),
    ".hpf": _HPF,
    ".shpf": ("a Delsys Trigno Discover recording", f"{_TO_CSV} Trigno Discover"),
    ".mvn": ("an Xsens MVN recording", "Export it as Excel or C3D from MVN Analyze"),
    ".qtm": ("a Qualisys measurement", "Export it as C3D from QTM"),
    ".tak": ("an OptiTrack take", "Export it as C3D or CSV from Motive"),
    ".tdf": ("a BTS recording", "Export it as C3D from the BTS software"),
    ".acq": ("a BIOPAC recording", "Save it as text, MATLAB or EDF from AcqKnowledge"),
    ".adicht": ("a LabChart recording", "Export it as text or MATLAB from LabChart"),
    ".gt3x": ("an ActiGraph recording", "Export the raw data as CSV from ActiLife"),
    **dict.fromkeys((".x1d", ".x2d"), ("a raw Vicon capture", "Export it as C3D or CSV from Nexus")),
    **dict.fromkeys((".trb", ".anb"), ("a binary Motion Analysis file", "Export it as C3D, TRC or ANC from Cortex")),
    **dict.fromkeys((".db", ".sqlite"), ("an SQLite database", "Export the table as CSV")),
}
UNKNOWN_BINARY = (
    "this is a binary file of a kind that forestep does not know. Export it as CSV, C3D or EDF from the program that "
    "wrote it."
)


def by_content(start: bytes) -> str | None:
    """The message for a file that begins with these bytes, if it is of a known kind."""
    start = start.removeprefix(b"\xef\xbb\xbf")
    return next((_message(*known) for magic, *known in _BY_CONTENT if re.match(magic, start, re.DOTALL)), None)


def by_suffix(path: Path) -> str | None:
    known = _BY_SUFFIX.get(path.suffix.lower())
    return known and _message(*known)


def is_binary(start: bytes) -> bool:
    """Text has next to no control characters, unless it is UTF-16."""
    controls = len(re.findall(rb"[\x00-\x08\x0e-\x1a]", start))
    return controls > len(start) / 20 and not start.startswith((b"\xff\xfe", b"\xfe\xff"))


def _message(what: str, advice: str) -> str:
    return f"this is {what}, which forestep does not read. {advice}."
