"""Synthetic DICOM files, and the way to the real test data."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid

from TumorTransformerLib.imaging.geometry import Grid, Volume, affine, apply

from .helpers import ball, scan

NAME, BIRTH_DATE = "Müller^Test", "19540321"
# Tilted, and with three different spacings, so that any swapped axis shows.
GRID = Grid((6, 14, 16), affine([[0, 0, 2.0], [1.12, 2.88, 0], [3.84, -0.84, 0]], (-5, -40, 25)))
CENTRE_MM = apply(GRID.to_lps, (3, 7, 8))
LESION = ball(CENTRE_MM, 5.5, GRID)


def volume(seed=0, lesion=2.0):
    return Volume(scan(seed, lesion=lesion, mask=LESION).voxels.astype(np.int16), GRID)


def decimals(values):
    return [round(float(value), 5) for value in np.ravel(values)]


@dataclass
class Exam:
    folder: Path
    patient: str = "7001"
    date: str = "20240305"
    series: dict[int, list[Dataset]] = field(default_factory=dict)

    def uid(self, *parts):
        return uid.generate_uid(entropy_srcs=[self.patient, self.date, *map(str, parts)])

    def dataset(self, number, kind, modality, **attributes):
        made = self.series.setdefault(number, [])
        dataset = Dataset()
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        dataset.update(
            {
                "SpecificCharacterSet": "ISO_IR 100",
                "PatientName": NAME,
                "PatientBirthDate": BIRTH_DATE,
                "PatientID": self.patient,
                "StudyDate": self.date,
                "AccessionNumber": f"A{self.patient}{self.date[2:]}",
                "StudyInstanceUID": self.uid(),
                "FrameOfReferenceUID": self.uid("frame"),
                "SeriesInstanceUID": self.uid(number),
                "SOPInstanceUID": self.uid(number, "-", len(made)),
                "SOPClassUID": kind,
                "SeriesNumber": number,
                "Modality": modality,
                **attributes,
            }
        )
        made.append(dataset)
        return dataset

    def save(self, dataset):
        """Under a name that tells nothing, in an order that is not the slices'."""
        self.folder.mkdir(parents=True, exist_ok=True)
        dataset.save_as(path := self.folder / f"I{dataset.SOPInstanceUID[-9:]}", enforce_file_format=True)
        return path

    def add(self, number, description, image=None, slices=None, change=None, **attributes):
        """One volume, as a series of its own or as more of an earlier one."""
        image, paths = image or volume(number), []
        directions = (image.grid.to_lps[:3, :3] / image.grid.spacing_mm).T
        for k in range(len(image.voxels)) if slices is None else slices:
            dataset = self.dataset(number, uid.MRImageStorage, "MR", SeriesDescription=description)
            dataset.InstanceNumber = round(k) + 1
            dataset.ImagePositionPatient = decimals(apply(image.grid.to_lps, (k, 0, 0)))
            dataset.ImageOrientationPatient = decimals([directions[2], directions[1]])
            dataset.PixelSpacing = decimals(image.grid.spacing_mm[1:])
            dataset.SliceThickness = round(float(image.grid.spacing_mm[0]), 3)
            dataset.set_pixel_data(image.voxels[round(k)], "MONOCHROME2", 16, generate_instance_uid=False)
            dataset.update(attributes)
            if change:
                change(dataset)
            paths.append(self.save(dataset))
        return paths

    def add_structures(self, number, drawn_on, contours):
        """`contours` gives each structure's polygons, as (k, j, i) corners on GRID."""
        structures = self.dataset(number, uid.RTStructureSetStorage, "RTSTRUCT")
        del structures.FrameOfReferenceUID
        structures.StructureSetROISequence = [
            item(ROINumber=at, ROIName=name, ReferencedFrameOfReferenceUID=self.series[drawn_on][0].FrameOfReferenceUID)
            for at, name in enumerate(contours, 1)
        ]
        structures.ROIContourSequence = [
            item(
                ReferencedROINumber=at,
                ContourSequence=[
                    item(ContourGeometricType="CLOSED_PLANAR", ContourData=decimals(apply(GRID.to_lps, polygon)))
                    for polygon in polygons
                ],
            )
            for at, polygons in enumerate(contours.values(), 1)
        ]
        return self.save(structures)

    def add_ultrasound(self, pixels, photometric="RGB", **attributes):
        is_cine = pixels.ndim == (3 if photometric == "MONOCHROME2" else 4)
        kind = uid.UltrasoundMultiFrameImageStorage if is_cine else uid.UltrasoundImageStorage
        dataset = self.dataset(1, kind, "US", InstanceNumber=len(self.series.get(1, ())) + 1)
        dataset.set_pixel_data(pixels, photometric, 8, generate_instance_uid=False)
        dataset.update(attributes)
        return self.save(dataset)


def item(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return dataset
