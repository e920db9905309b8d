"""A prediction as DICOM objects in the source's own study: a TID 1500 report and a parametric map."""

import warnings
from collections.abc import Mapping, Sequence
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import highdicom as hd
import numpy as np
from pydicom import Dataset, dcmread
from pydicom.errors import InvalidDicomError
from pydicom.sr.codedict import codes
from pydicom.valuerep import DSfloat

from ..errors import InputError
from ..files import atomic, digest
from ..imaging.geometry import Grid, Volume, apply
from ..imaging.lesions import Lesion
from ..imaging.masks import MaskFile
from ..imaging.reading import read_grid
from ..imaging.resampling import resample
from ..study.cases import Case
from ..study.dicom.exams import OWN_MAKER
from ..study.marks import lesion_of
from ..study.origins import Origin
from ..study.store import Study

REPORT, MAP = "report.dcm", "map.dcm"

_SCHEME = "99TUMORTRANSFORM"
_UTF_8 = "ISO_IR 192"
_MOST_MEANING_BYTES = 64
_LEVELS = 30_000  # on either side of zero
# The standard lets these be empty, and anonymisers remove them altogether.
_MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName"),
)


def write_dicom(
    folder: Path,
    study: Study,
    case: Case,
    probabilities: Mapping[str, float],
    model: str,
    evidence: Volume | None,
    box: Sequence[float] | None = None,
) -> list[Path]:
    """`model` identifies the model. `evidence` is the predicted class's map in the reference's space, on any grid.

    An ultrasound picture has no place in the patient, so it gets the report alone, with `box` (x_min, y_min, x_max,
    y_max in pixels) as its lesion if none is marked.
    """
    reference = study.reference_of(case)
    sources = {reference: _source_images(case.scans[reference])}
    grids = {name: read_grid(path) for name, path in case.scans.items()}
    lesion, drawn_on = lesion_of(case, MaskFile.read(case.mask) if case.mask else None, grids, reference)
    if drawn_on != reference:
        sources[drawn_on] = _source_images(case.scans[drawn_on])
    predicted = max(probabilities, key=lambda name: probabilities[name])
    is_picture = grids[reference].shape[0] == 1
    if is_picture and lesion is None and box is not None:
        lesion = Lesion.from_box((*box[:2], 0), (*box[2:], 0))
    objects = {}
    with warnings.catch_warnings():
        # They would quote the patient's name, wherever it is not written as DICOM would like.
        warnings.simplefilter("ignore")
        if evidence is not None and not is_picture:
            objects[MAP] = _parametric_map(sources[reference], grids[reference], evidence, predicted)
        group = _group(case, drawn_on, lesion, grids[drawn_on], sources[drawn_on], probabilities, predicted, model)
        objects[REPORT] = _report(group, [image for images in sources.values() for image in images])
        for name, dataset in objects.items():
            dataset.SpecificCharacterSet = _UTF_8
            with atomic(folder / name) as scratch:
                dataset.save_as(scratch)
    return [folder / name for name in objects]


def _source_images(scan: Path) -> list[Dataset]:
    if (origin := Origin.of(scan)) is None:
        raise InputError("It did not come from DICOM, so it gets no DICOM objects.", "Import its DICOM files instead.")
    images: list[Dataset] = []
    for path in dict.fromkeys(path for path, _ in origin.files):
        try:
            image = dcmread(path, stop_before_pixels=True, force=True)
            image.decode()
        except (OSError, InvalidDicomError) as error:
            raise InputError("Its DICOM files are no longer where they were.", "Import them again.") from error
        for keyword in _MAY_BE_EMPTY:
            image.setdefault(keyword, "")
        # highdicom refuses a lossy source that does not say how lossy it is.
        image.setdefault("LossyImageCompressionRatio", None)
        image.setdefault("LossyImageCompressionMethod", None)
        image.setdefault("FrameOfReferenceUID", hd.UID() if not images else images[0].FrameOfReferenceUID)
        # It also wants these two in its own types, and one orientation and pixel size for all frames.
        for frame in image.get("PerFrameFunctionalGroupsSequence", ()):
            shared = image.SharedFunctionalGroupsSequence[0]
            frame.PlanePositionSequence = hd.PlanePositionSequence.from_sequence(frame.PlanePositionSequence)
            orientation = shared.get("PlaneOrientationSequence") or frame.PlaneOrientationSequence
            shared.PlaneOrientationSequence = hd.PlaneOrientationSequence.from_sequence(orientation)
            shared.PixelMeasuresSequence = shared.get("PixelMeasuresSequence") or frame.PixelMeasuresSequence
        images.append(image)
    return images


def _version() -> str:
    try:
        return version(OWN_MAKER)
    except PackageNotFoundError:  # Slicer installs the files without the package's metadata
        return "unknown"


def _new_object(series_number: int) -> dict[str, Any]:
    return {
        "series_instance_uid": hd.UID(),
        "series_number": series_number,
        "sop_instance_uid": hd.UID(),
        "instance_number": 1,
        "manufacturer": OWN_MAKER,
        "manufacturer_model_name": "TumorTransformer",
        "software_versions": _version(),
        "device_serial_number": "none",
    }


def _short(text: str) -> str:
    return text.replace("\\", "/").encode()[:_MOST_MEANING_BYTES].decode(errors="ignore").strip()


def _code(meaning: str) -> hd.sr.CodedConcept:
    """The classes are the user's own, so no standard scheme has codes for them."""
    return hd.sr.CodedConcept(digest(meaning)[:12], _SCHEME, _short(meaning))


def _parametric_map(images: list[Dataset], reference: Grid, evidence: Volume, predicted: str) -> Dataset:
    """On the source's own pixels, for those of its slices that the evidence covers."""
    window = reference.window_over(evidence.grid)
    voxels = np.zeros(reference.shape, np.float32)
    voxels[window] = resample(evidence, reference.part(window), outside=0)
    covered = np.flatnonzero(np.abs(voxels).max(axis=(1, 2)) > 1e-6 * np.abs(voxels).max())
    slices = range(max(covered[0] - 1, 0), min(covered[-1] + 2, len(voxels))) if covered.size else range(len(voxels))
    values = voxels[slices.start : slices.stop]
    # Whole numbers, since many viewers cannot read DICOM's floating-point pixels.
    unit = max(float(np.abs(values).max()), 1e-12) / _LEVELS
    zero = -int(np.rint(min(values.min(), 0) / unit))
    _, down_column, along_row = (reference.to_lps[:3, :3] / reference.spacing_mm).T
    step_mm = reference.voxel_mm3 / reference.spacing_mm[1:].prod()
    result = hd.pm.ParametricMap(
        images[:1] if "PerFrameFunctionalGroupsSequence" in images[0] else images,
        (np.rint(values / unit) + zero).clip(0).astype(np.uint16),
        contains_recognizable_visual_features=False,
        real_world_value_mappings=[
            hd.pm.RealWorldValueMapping(
                "EVIDENCE",
                _short(f"Evidence for {predicted}"),
                codes.UCUM.NoUnits,
                (0, 2**16 - 1),
                slope=unit,
                intercept=-zero * unit,
                quantity_definition=_code("Evidence for the predicted class"),
            )
        ],
        window_center=zero + _LEVELS // 2,
        window_width=_LEVELS,
        pixel_measures=hd.PixelMeasuresSequence(
            [_decimal(mm) for mm in reference.spacing_mm[1:]], _decimal(step_mm), _decimal(step_mm)
        ),
        plane_orientation=hd.PlaneOrientationSequence("PATIENT", [_decimal(v) for v in (*along_row, *down_column)]),
        plane_positions=[
            hd.PlanePositionSequence("PATIENT", [_decimal(mm) for mm in apply(reference.to_lps, (k, 0, 0))])
            for k in slices
        ],
        content_label="EVIDENCE",
        content_description="For research only, not for diagnosis",
        series_description=_short(f"TumorTransformer evidence for {predicted}"),
        **_new_object(9002),
    )
    result.Laterality = images[0].get("Laterality", "")
    return result


def _decimal(value: float) -> DSfloat:
    return DSfloat(float(value), auto_format=True)


def _group(
    case: Case,
    sequence: str,
    lesion: Lesion | None,
    grid: Grid,
    images: list[Dataset],
    probabilities: Mapping[str, float],
    predicted: str,
    model: str,
) -> Any:
    findings: dict[str, Any] = {
        "tracking_identifier": hd.sr.TrackingIdentifier(hd.UID(), case.id),
        "algorithm_id": hd.sr.AlgorithmIdentification("TumorTransformer", _version(), [model, "For research only"]),
        "measurements": [
            hd.sr.Measurement(_code(f"Probability of {name}"), round(value, 6), codes.UCUM.NoUnits)
            for name, value in probabilities.items()
        ],
        "qualitative_evaluations": [hd.sr.QualitativeEvaluation(_code("Predicted class"), _code(predicted))],
    }
    first, origin = images[0], Origin.of(case.scans[sequence])
    frames = [index + 1 for _, index in origin.files] if origin and int(first.get("NumberOfFrames") or 1) > 1 else None
    if lesion is None:
        sources = [hd.sr.SourceImageForMeasurementGroup.from_source_image(image, frames) for image in images]
        return hd.sr.MeasurementsAndQualitativeEvaluations(source_images=sources, **findings)
    findings["finding_type"] = codes.SCT.Lesion
    centre, size = lesion.bounds(grid.axes)
    if grid.shape[0] == 1:
        # DICOM counts from a pixel's corner, and we from its centre.
        corners = centre[:2] + 0.5 + size[:0:-1] / 2 * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)])
        source = hd.sr.SourceImageForRegion.from_source_image(first, frames)
        region = hd.sr.ImageRegion("POLYLINE", corners.clip(0, grid.shape[:0:-1]), source)
        return hd.sr.PlanarROIMeasurementsAndQualitativeEvaluations(referenced_region=region, **findings)
    ends = [centre + side * grid.axes[:, axis] * size[axis] / 2 for axis in np.argsort(-size) for side in (-1, 1)]
    surface = hd.sr.VolumeSurface(
        "POINT" if lesion.kind == "point" else "ELLIPSOID",
        np.array([centre] if lesion.kind == "point" else ends),
        first.FrameOfReferenceUID,
        source_series=hd.sr.SourceSeriesForSegmentation.from_source_image(first),
    )
    return hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations(referenced_volume_surface=surface, **findings)


def _report(group: Any, images: list[Dataset]) -> Dataset:
    device = hd.sr.DeviceObserverIdentifyingAttributes(hd.UID(), name="TumorTransformer")
    context = hd.sr.ObservationContext(observer_device_context=hd.sr.ObserverContext(codes.DCM.Device, device))
    content = hd.sr.MeasurementReport(context, codes.SCT.ImagingProcedure, [group])
    return hd.sr.Comprehensive3DSR(
        images,
        content[0],
        is_complete=True,
        series_description="TumorTransformer prediction (research only)",
        **_new_object(9001),
    )
