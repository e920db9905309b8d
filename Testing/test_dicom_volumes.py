"""Series become volumes with the right values in the right places. Synthetic, except where `shared` is used."""

import shutil

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid
from pydicom.encaps import encapsulate

import TumorTransformerLib as library
from TumorTransformerLib.imaging.geometry import AXIAL, Grid, Volume, affine, apply
from TumorTransformerLib.imaging.masks import MaskFile
from TumorTransformerLib.imaging.reading import read_volume
from TumorTransformerLib.study.dicom.headers import b_value, numbers, read_header
from TumorTransformerLib.study.dicom.pixels import decoded
from TumorTransformerLib.study.dicom.placement import place

from .dicom_files import CENTRE_MM, GRID, Exam, decimals, volume
from .helpers import problem_of, real, rows_of, shared, write_rows


def imported(tmp_path, **options):
    return library.import_study(tmp_path / "in", tmp_path / "study", **options)


def assert_same(path, expected, slices=slice(None)):
    found, expected = read_volume(path), expected.canonical()
    assert found.grid.shape == expected.grid.shape
    assert np.abs(found.grid.corners_mm - expected.grid.corners_mm).max() < 0.02
    assert np.array_equal(found.voxels[slices], expected.voxels[slices])


@pytest.fixture(scope="module")
def hospital(tmp_path_factory):
    study = library.import_study(shared("mri/dicom"), tmp_path_factory.mktemp("hospital"))
    patients = {row["case"]: row["patient_id"] for row in rows_of(study.folder / "key.csv")}
    return study, {patients[case.id]: case for case in study.cases}


@pytest.mark.parametrize(
    ("patient", "sequence", "name"),
    [
        ("ReMIND-022", "T1c", "T1c"),
        *(("ProstateX-0000", name, name) for name in ("T2", "ADC", "DWI_b800")),
        *(("ProstateX-0218", name, name) for name in ("T2", "ADC")),
        *(("ProstateX-0218", f"DCE_{n}", f"DCE_{s:03}s") for n, s in enumerate((8, 59, 105, 299), 1)),
    ],
)
def test_a_real_series_matches_its_volume(hospital, patient, sequence, name):
    assert_same(hospital[1][patient].scans[sequence], read_volume(real(patient, name)))


def test_the_real_segmentation_gap_and_localizer(hospital):
    study, cases = hospital
    assert_same(cases["ReMIND-022"].mask, read_volume(real("ReMIND-022", "mask")))
    prostate = cases["ProstateX-0000"]
    assert list(prostate.scans) == ["ADC", "DWI_b50", "DWI_b400", "DWI_b800", "DWI_calc", "T2"]
    assert_same(prostate.scans["DWI_calc"], read_volume(real("ProstateX-0000", "DWI_calc")), np.arange(19) != 13)
    assert "lacks 1 of its 19 slices" in problem_of(study, prostate.id)
    assert "t2_localizer" in problem_of(study, cases["ProstateX-0218"].id)


def test_real_enhanced_files_split_into_their_volumes(hospital):
    philips, siemens = hospital[1]["enhanced-philips"], hospital[1]["enhanced-siemens"]
    for sequence, name in (("MR_TE10", "echo1"), ("MR_TE12.46", "echo2")):
        assert_same(siemens.scans[sequence], read_volume(shared(f"mri/dicom/enhanced-siemens/{name}.dcm")))
    source = pydicom.dcmread(shared("mri/dicom/enhanced-philips/fieldmap.dcm"))
    volumes = {name: read_volume(philips.scans[f"MR_{name}"]) for name in ("M", "FIELD_MAP")}
    for stored, frame in zip(source.pixel_array, source.PerFrameFunctionalGroupsSequence, strict=True):
        found, rescale = (
            volumes[frame.MRImageFrameTypeSequence[0].FrameType[3]],
            frame.PixelValueTransformationSequence[0],
        )
        index = found.grid.index_of(np.array(frame.PlanePositionSequence[0].ImagePositionPatient))
        assert found.grid.shape == (32, 64, 64) and index == pytest.approx([round(index[0]), 0, 0], abs=0.01)
        assert found.voxels[round(index[0])] == pytest.approx(
            stored * rescale.RescaleSlope + rescale.RescaleIntercept, abs=1e-3
        )


@pytest.mark.parametrize(
    ("description", "keyword", "values", "names"),
    [
        ("diffusion", "DiffusionBValue", (800.0, 50.0), ("DWI_b800", "DWI_b50")),
        ("t2 multi", "EchoTime", (120, 80), ("T2_TE120", "T2_TE80")),
        ("t1 dual", "EchoTime", (4.6, 2.3), ("in_phase", "out_phase")),
        ("vibe", "TemporalPositionIdentifier", (10, 9), ("DCE_2", "DCE_1")),
        ("vibe", "AcquisitionTime", ("101500", "101430"), ("DCE_2", "DCE_1")),
        ("vibe", "TriggerTime", (60000, 0), ("DCE_2", "DCE_1")),
    ],
)
def test_one_series_splits_in_order_though_instance_numbers_repeat(tmp_path, description, keyword, values, names):
    exam = Exam(tmp_path / "in")
    for seed, value in enumerate(values):
        exam.add(3, description, volume(seed), MagneticFieldStrength=1.5, **{keyword: value})
    (case,) = imported(tmp_path).cases
    assert sorted(case.scans) == sorted(names)
    for seed, name in enumerate(names):
        assert_same(case.scans[name], volume(seed))


def test_volumes_that_nothing_identifies_are_listed_and_can_be_named(tmp_path):
    exam = Exam(tmp_path / "in")
    exam.add(3, "t1", volume(0))
    exam.add(3, "t1", volume(1), change=lambda image: setattr(image, "InstanceNumber", image.InstanceNumber + 6))
    with pytest.raises(library.InputError, match=r"t1 \| axial \| volume 1, t1 \| axial \| volume 2"):
        imported(tmp_path)
    write_rows(tmp_path / "study/series.csv", [{"series": "t1 | axial | volume 2", "sequence": "late"}])
    assert_same(imported(tmp_path).cases[0].scans["late"], volume(1))


@pytest.mark.parametrize("implicit", [False, True])
@pytest.mark.parametrize(
    ("maker", "tag", "kind", "value"),
    [
        ("SIEMENS", 0x0019100C, "IS", 800),
        ("GE MEDICAL SYSTEMS", 0x00431039, "IS", [1000000800, 8, 0, 0]),
        ("Philips Medical Systems", 0x20011003, "FL", 800.0),
    ],
)
def test_each_makers_b_value_is_found_beyond_a_long_private_header(tmp_path, maker, tag, kind, value, implicit):
    def change(image):
        image.add_new(tag, kind, value)
        image.add_new(0x00191099, "OB", bytes(40_000))
        image.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian

    (path,) = Exam(tmp_path).add(3, "Diffusion é", slices=[0], change=change, Manufacturer=maker)
    header = read_header(str(path))
    assert (b_value(header), header["SeriesDescription"]) == (800, "Diffusion é")


def test_the_quick_reading_of_every_real_header_is_pydicoms_own():
    for path in [*shared("mri/dicom").rglob("1-0*1.dcm"), *shared("mri/dicom/ProstateX-0000/DWI").iterdir()]:
        header, dataset = read_header(str(path)), pydicom.dcmread(path, stop_before_pixels=True)
        assert (header["SOPInstanceUID"], header["patient"]) == (dataset.SOPInstanceUID, dataset.PatientID)
        assert numbers(header, "ImagePositionPatient") == tuple(dataset.ImagePositionPatient)
        assert (int(header["Rows"]), int(header["Columns"])) == (dataset.Rows, dataset.Columns)


def test_localizers_copies_strays_and_rounding_leave_the_volume_as_it_is(tmp_path):
    def jitter(image):
        image.ImagePositionPatient[2] = round(image.ImagePositionPatient[2] + 0.004 * (image.InstanceNumber % 2), 4)

    exam = Exam(tmp_path / "in/a")
    paths = exam.add(2, "t2_tse", change=jitter)
    sideways = Volume(volume().voxels, Grid.centred(CENTRE_MM, np.eye(3), 2, GRID.shape))
    exam.add(2, "t2_tse", sideways, slices=[3])
    exam.add(1, "3-Plane Loc")
    shutil.copy(paths[0], tmp_path / "in/copy.dcm")
    (tmp_path / "in/a/viewer.exe").write_bytes(b"MZ" * 200)
    study = imported(tmp_path)
    assert_same(study.cases[0].scans["T2"], volume(2))
    assert "series 1 (3-Plane Loc), a localizer" in problem_of(study, "P0001")
    assert "1 localizer or damaged image in series 2" in problem_of(study, "P0001")


def test_a_gap_keeps_positions_and_stops_only_a_lesion_that_it_cuts(tmp_path):
    for patient, gap in (("beside", 1), ("through", 3)):
        exam = Exam(tmp_path / "in" / patient, patient)
        exam.add(2, "t2", slices=[k for k in range(6) if k != gap])
        exam.add(3, "t1")
    place_mm = dict(zip("xyz", apply(GRID.to_lps, (3.5, 7, 8)), strict=True))
    write_rows(tmp_path / "in/labels.csv", [{"case": name, "label": "a", **place_mm} for name in ("beside", "through")])
    study = imported(tmp_path)
    (case,) = study.cases
    assert_same(case.scans["T2"], volume(2), np.arange(6) != 1)
    assert "A slice of T2 is missing where the lesion is" in problem_of(study, "P0002")
    write_rows(tmp_path / "study/choices.csv", [{"case": "P0002", "question": "T2", "answer": "none"}])
    assert [list(case.scans) for case in imported(tmp_path).cases] == [["T1", "T2"], ["T1"]]


@settings(max_examples=25)
@given(st.sets(st.integers(2, 17), max_size=5), st.floats(-1, 1), st.randoms())
def test_slices_in_any_order_with_any_gaps_and_tilt_keep_their_positions(dropped, shear, random):
    to_lps = affine([[0, 0, 0.7], [shear, 0.9, 0], [2.5, 0, 0]], (11, -900, 400))
    kept = random.sample(sorted(set(range(20)) - dropped), 20 - len(dropped))
    common = {"ImageOrientationPatient": "1\\0\\0\\0\\1\\0", "PixelSpacing": "0.9\\0.7", "Rows": "4", "Columns": "5"}
    placed = place(
        [common | {"ImagePositionPatient": "\\".join(map(str, decimals(apply(to_lps, (k, 0, 0)))))} for k in kept]
    )
    assert (placed.slots.tolist(), placed.missing) == (kept, sorted(dropped))
    assert placed.grid.to_lps == pytest.approx(to_lps, abs=1e-4)


def test_uneven_ct_slices_are_rescaled_and_resampled_in_place(tmp_path):
    def ramp(image):
        image.PixelData = np.full((14, 16), round(100 * image.ImagePositionPatient[2]), np.int16).tobytes()
        image.InstanceNumber = 1

    grid = Grid(GRID.shape, affine(AXIAL * 2, 0))
    attributes = {"Modality": "CT", "RescaleSlope": 0.5, "RescaleIntercept": -1024}
    Exam(tmp_path / "in").add(2, "abdomen", Volume(volume().voxels, grid), [0, 1, 2, 3.3, 4.6], ramp, **attributes)
    study = imported(tmp_path)
    found = read_volume(study.cases[0].scans["CT"])
    heights = apply(found.grid.to_lps, [(k, 0, 0) for k in range(len(found.voxels))])[:, 2]
    assert found.voxels[:, 0, 0] == pytest.approx(50 * heights - 1024, abs=0.01)
    assert "unevenly spaced" in problem_of(study, "P0001")


@pytest.mark.parametrize("syntax", [uid.RLELossless, uid.JPEGLSLossless, "JPEG2000", "JPEG"])
def test_compressed_pixels_are_decoded(tmp_path, syntax):
    def compress(image):
        if isinstance(syntax, uid.UID):
            return image.compress(syntax, generate_instance_uid=False)
        writer = sitk.ImageFileWriter()
        writer.SetCompressor(syntax)
        writer.Execute(sitk.GetImageFromArray(image.pixel_array), str(tmp_path / "one.dcm"), True, -1)
        encoded = pydicom.dcmread(tmp_path / "one.dcm")
        image.file_meta.TransferSyntaxUID, image["PixelData"] = (
            encoded.file_meta.TransferSyntaxUID,
            encoded["PixelData"],
        )

    image = Volume(np.tile(volume().voxels, (1, 4, 4)) - 90, Grid((6, 56, 64), GRID.to_lps))
    paths = Exam(tmp_path / "in").add(2, "t2", image, change=compress, RescaleSlope=2, RescaleIntercept=0)
    expected = {"JPEG2000": uid.JPEG2000Lossless, "JPEG": uid.JPEGLosslessSV1}.get(syntax, syntax)
    assert pydicom.dcmread(paths[0]).file_meta.TransferSyntaxUID == expected
    assert_same(imported(tmp_path).cases[0].scans["T2"], Volume(2 * image.voxels, image.grid))


def test_the_real_lossless_jpeg_decodes_as_itk_reads_it():
    path = shared("ultrasound-dicom/JPGLosslessP14SV1_1s_1f_8b.dcm")
    assert np.array_equal(next(decoded(pydicom.dcmread(path), [0])), sitk.GetArrayFromImage(sitk.ReadImage(path))[0])


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_files_that_cannot_be_decoded_are_named_and_stop_their_case_alone(tmp_path):
    def spoil(image):
        image.file_meta.TransferSyntaxUID = uid.JPEG2000Lossless
        image.PixelData = encapsulate([b"not a code stream"])

    Exam(tmp_path / "in/1", "1001").add(2, "t2")
    undecodable = Exam(tmp_path / "in/2", "1002").add(2, "t2", change=spoil)
    short = Exam(tmp_path / "in/3", "1003").add(2, "t2")[2]
    short.write_bytes(short.read_bytes()[:-100])
    Exam(tmp_path / "in/4", "1004").add(2, "t2", Rows=65535, Columns=65535)
    (tmp_path / "in/1/torn").write_bytes(short.read_bytes()[:420])
    study = imported(tmp_path)
    assert [case.id for case in study.cases] == ["P0001"]
    assert f"{min(undecodable).name} cannot be decoded (JPEG 2000" in problem_of(study, "P0002")
    assert f"{short.name} cannot be decoded" in problem_of(study, "P0003")
    assert "claims 65535 x 65535 x 6 voxels" in problem_of(study, "P0004")
    assert [row["file"] for row in rows_of(study.folder / "unread-files.csv")] == [str(tmp_path / "in/1/torn")]


def test_a_cohort_table_may_name_series_folders_and_a_segmentation(tmp_path):
    dicom = shared("mri/dicom")
    rows = [
        {"case": "all", "DWI": dicom / "ProstateX-0000/DWI"},
        {"case": "one", "DWI": f"{dicom}/ProstateX-0000/DWI#b800"},
        {"case": "unknown", "DWI": f"{dicom}/ProstateX-0000/DWI#b900"},
        {"case": "brain", "T1c": real("ReMIND-022", "T1c"), "mask": dicom / "ReMIND-022/SEG/tumor.dcm"},
    ]
    study = library.import_study(write_rows(tmp_path / "t.csv", rows), tmp_path / "study")
    assert [list(case.scans) for case in study.cases] == [["DWI_b50", "DWI_b400", "DWI_b800"], ["DWI"], ["T1c"]]
    assert_same(study.cases[1].scans["DWI"], read_volume(real("ProstateX-0000", "DWI_b800")))
    assert "3 volumes (b50, b400, b800), and none is b900" in problem_of(study, "unknown")
    assert len(MaskFile.read(study.cases[2].mask).lesion().points_mm) == 799
