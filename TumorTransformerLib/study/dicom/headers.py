"""The few attributes of a DICOM file that sorting needs, as text under their keywords.

pydicom does all the parsing. Most of a plain `dcmread` goes on attributes that are never looked at, so
ordinary files go through its element reader instead, from memory, and stop early.
"""

import datetime
import io
import math
import re
import struct
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO

from pydicom import Dataset, dcmread, uid
from pydicom.charset import convert_encodings, decode_bytes
from pydicom.filereader import data_element_generator
from pydicom.multival import MultiValue
from pydicom.tag import Tag

from ...files import digest

Header = dict[str, Any]

# Scanners bend the standard all the time, and pydicom's warnings about it quote the patient's data.
warnings.filterwarnings("ignore", module=r"pydicom\.")

_KEYWORDS = """
    SpecificCharacterSet ImageType SOPClassUID SOPInstanceUID StudyDate AcquisitionDate AcquisitionTime AccessionNumber
    Modality Manufacturer SeriesDescription PatientName PatientID ContrastBolusAgent ScanningSequence SequenceName
    SliceThickness RepetitionTime EchoTime InversionTime MagneticFieldStrength ProtocolName ContrastBolusStartTime
    TriggerTime DiffusionBValue StudyInstanceUID SeriesInstanceUID SeriesNumber AcquisitionNumber InstanceNumber
    ImagePositionPatient ImageOrientationPatient FrameOfReferenceUID TemporalPositionIdentifier SamplesPerPixel
    NumberOfFrames Rows Columns PixelSpacing BitsAllocated
"""
# Makers' own places for the b-value. Two lie beyond the standard attributes.
_PRIVATE_B = {"SIEMENS": 0x0019100C, "GE": 0x00431039, "PHILIPS": 0x20011003}
_NAMES = {int(Tag(keyword)): keyword for keyword in _KEYWORDS.split()} | {tag: m for m, tag in _PRIVATE_B.items()}
_TAGS: Any = list(_NAMES)
_BINARY = {"Rows": "<H", "Columns": "<H", "SamplesPerPixel": "<H", "BitsAllocated": "<H"}
_BINARY |= {"DiffusionBValue": "<d", "PHILIPS": "<f"}
_PER_FRAME = {
    **{name: name for name in ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "SliceThickness")},
    **{name: name for name in ("RepetitionTime", "DiffusionBValue", "FrameAcquisitionDateTime")},
    "EffectiveEchoTime": "EchoTime",
    "FrameType": "ImageType",
    "TemporalPositionIndex": "TemporalPositionIdentifier",
    "ReferencedSegmentNumber": "ReferencedSegmentNumber",
}
_MAGIC = slice(128, 132)
_SYNTAX: Any = [0x00020010]
_FIRST_BYTES = 16_384
_NO_LENGTH = 0xFFFFFFFF
_GE_B_FLAG = 1_000_000_000
_SECONDS_A_DAY = 86_400

_last_sequences: dict[tuple[bytes, bool], bytes] = {}


def is_dicom(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return _starts_as_dicom(file.read(_MAGIC.stop))
    return False


def read_header(path: str) -> Header | None:
    """None for a file that is not DICOM. A multi-frame file has its frames' own attributes under `frames`."""
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        start = file.read(_FIRST_BYTES)
    if not _starts_as_dicom(start):
        return None
    header = None
    # Whatever stops the quick way, such as a header longer than the bytes read, the careful way has the last word.
    with suppress(Exception):
        header = _quickly(io.BytesIO(start))
    if header is None and len(start) == _FIRST_BYTES:
        with suppress(Exception), open(path, "rb") as whole:  # noqa: PTH123
            header = _quickly(whole)
    if header is None or ("NumberOfFrames" in header and header.get("Modality") != "US"):
        header = _carefully(dcmread(path, stop_before_pixels=True, force=True))
    name = header.pop("PatientName", "")
    header["patient"] = header.get("PatientID") or (digest(name)[:12] if name else header.get("StudyInstanceUID"))
    return header


def frame_attributes(dataset: Dataset) -> list[Header]:
    """What the functional groups say of each frame of an enhanced file."""
    shared = dict(_grouped(next(iter(dataset.get("SharedFunctionalGroupsSequence", ())), Dataset())))
    return [shared | dict(_grouped(groups)) for groups in dataset.get("PerFrameFunctionalGroupsSequence", ())]


def numbers(header: Header, keyword: str) -> tuple[float, ...]:
    try:
        values = tuple(map(float, header.get(keyword, "").split("\\")))
    except ValueError:
        return ()
    return values if math.isfinite(sum(values)) else ()


def number(header: Header, keyword: str) -> float | None:
    return next(iter(numbers(header, keyword)), None)


def b_value(header: Header) -> float | None:
    for keyword in ("DiffusionBValue", _maker(header)):
        if (value := number(header, keyword)) is not None:
            return round(value) % _GE_B_FLAG
    named = re.search(r"ep_b(\d+)(?![\d_])", header.get("SequenceName", ""))
    return int(named[1]) if named else None


def seconds(header: Header, keyword: str = "AcquisitionTime") -> float | None:
    """A time of day, counted on past midnight."""
    day, time = header.get("AcquisitionDate", ""), header.get(keyword, "")
    if keyword == "AcquisitionTime" and (moment := header.get("FrameAcquisitionDateTime")):
        day, time = moment[:8], moment[8:]
    if not (parts := re.match(r"(\d\d):?(\d\d):?(\d\d(?:\.\d+)?)", time)):
        return None
    return _day_number(day) * _SECONDS_A_DAY + int(parts[1]) * 3600 + int(parts[2]) * 60 + float(parts[3])


@lru_cache
def _day_number(date: str) -> int:
    with suppress(ValueError):
        return datetime.date.fromisoformat(date).toordinal()
    return 0


def _starts_as_dicom(start: bytes) -> bool:
    # Old archives hold files without the preamble, which begin with group 0002 or 0008.
    return start[_MAGIC] == b"DICM" or start[:4] in (b"\2\0\0\0", b"\x08\0\0\0", b"\x08\0\5\0", b"\x08\0\x08\0")


def _maker(header: Header) -> str:
    return next((maker for maker in _PRIVATE_B if header.get("Manufacturer", "").upper().startswith(maker)), "")


def _quickly(file: BinaryIO) -> Header | None:
    if file.read(_MAGIC.stop)[_MAGIC] != b"DICM":
        return None
    (meta,) = data_element_generator(file, False, True, lambda tag, *_: tag >> 16 != 2, specific_tags=_SYNTAX)
    syntax = _text(meta.value, b"")  # type: ignore[arg-type]
    if syntax in (uid.ExplicitVRBigEndian, uid.DeflatedExplicitVRLittleEndian):
        return None
    implicit, header, charset = syntax == uid.ImplicitVRLittleEndian, {}, b""
    for element in _wanted_elements(file, implicit):
        name, value = _NAMES[int(element.tag)], element.value
        if value:
            charset = value if name == "SpecificCharacterSet" else charset
            header[name] = _unpacked(name, value) if name in _BINARY else _text(value, charset)
        if name == "BitsAllocated":
            break
    else:
        return None
    last = _PRIVATE_B.get(maker := _maker(header), 0)
    if maker in ("GE", "PHILIPS") and header.get("Modality") == "MR" and "DiffusionBValue" not in header:
        for element in data_element_generator(file, implicit, True, lambda t, *_: int(t) > last, specific_tags=_TAGS):
            if value := element.value:
                header[maker] = _unpacked(maker, value) if maker in _BINARY else _text(value, b"")
        if len(file.read(8)) < 8:
            return None
    return header


def _wanted_elements(file: BinaryIO, implicit: bool) -> Iterator[Any]:
    """A sequence that states no length must be parsed to find its end, unless it is the one that the last file had."""
    while True:
        yield from data_element_generator(file, implicit, True, lambda _, __, n: n == _NO_LENGTH, specific_tags=_TAGS)
        start, tag = file.tell(), file.read(4)
        if len(tag) < 4:
            return
        known = _last_sequences.get((tag, implicit))
        if known is None or file.read(len(known)) != known:
            file.seek(start)
            next(data_element_generator(file, implicit, True))
            end = file.tell()
            if end - start < _FIRST_BYTES and file.read(1):
                file.seek(start + 4)
                _last_sequences[tag, implicit] = file.read(end - start - 4)
            file.seek(end)


def _unpacked(name: str, value: bytes) -> str:
    return str(struct.unpack(_BINARY[name], value)[0])


def _text(value: bytes, charset: bytes) -> str:
    if value.isascii() and b"\x1b" not in value:
        return value.decode().strip("\0 ")
    return decode_bytes(value, convert_encodings(charset.decode().strip().split("\\")), set()).strip("\0 ")


def _carefully(dataset: Dataset) -> Header:
    header: Header = {
        name: text for tag, name in _NAMES.items() if tag in dataset and (text := _shown(name, dataset[tag].value))
    }
    if header.get("Modality") != "SEG" and (frames := frame_attributes(dataset)):
        header["frames"] = frames
    return header


def _shown(name: str, value: object) -> str:
    if isinstance(value, bytes):
        return _unpacked(name, value) if name == "PHILIPS" and len(value) == 4 else value.decode("latin-1").strip("\0 ")
    return "\\".join(map(str, value)) if isinstance(value, MultiValue | list) else "" if value is None else str(value)


def _grouped(groups: Dataset) -> Iterator[tuple[str, str]]:
    for tag in groups.keys():  # noqa: SIM118 (iterating a dataset would convert its private elements)
        if not tag.is_private and groups[tag].VR == "SQ":
            for item in groups[tag].value[:1]:
                yield from ((ours, _shown(ours, item[tag].value)) for tag, ours in _FRAME_TAGS if tag in item)


_FRAME_TAGS = [(Tag(theirs), ours) for theirs, ours in _PER_FRAME.items()]
