"""Public layouts and folders of pictures. Files are generated, except where `shared` gives the real ones."""

import io
import json
import zipfile
from collections import Counter

import numpy as np
import pytest
from PIL import Image

import TumorTransformerLib as library
from TumorTransformerLib import InputError
from TumorTransformerLib.export.submission import write_submission
from TumorTransformerLib.imaging.geometry import Volume
from TumorTransformerLib.imaging.lesions import Lesion
from TumorTransformerLib.imaging.masks import MaskFile
from TumorTransformerLib.imaging.reading import pixel_grid, read_file, read_grid, read_volume
from TumorTransformerLib.study.public.lld_mmri import CLASSES, PHASES

from .helpers import problem_of, save, shared, write_rows


def noise(shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def medmnist(path, shape, order="C", labels=1):
    arrays = {}
    for seed, split in enumerate(("train", "val", "test")):
        arrays[f"{split}_images"] = np.asarray(noise((2, *shape), seed), order=order)
        arrays[f"{split}_labels"] = np.array([[0] * labels, [1] * labels], np.uint8)
    np.savez_compressed(path, **arrays)
    return arrays


@pytest.mark.parametrize(("shape", "order"), [((5, 7), "C"), ((5, 7, 3), "C"), ((4, 5, 7), "C"), ((4, 5, 7), "F")])
def test_medmnist_images_keep_their_values_splits_and_class_names(tmp_path, shape, order):
    arrays = medmnist(tmp_path / "breastmnist_64.npz", shape, order)
    library.import_study(tmp_path / "breastmnist_64.npz", tmp_path / "study")
    study = library.Study.open(tmp_path / "study")
    assert [(case.id, case.split, case.label) for case in study.cases[3:5]] == [
        ("val_0001", "val", "normal or benign"),
        ("test_0000", "test", "malignant"),
    ]
    assert np.array_equal(read_file(study.cases[3].scans["image"]).volume.voxels.squeeze(), arrays["val_images"][1])
    assert not study.has_geometry


def test_a_changed_archive_replaces_its_images_and_an_unchanged_one_writes_none(tmp_path):
    medmnist(tmp_path / "other.npz", (5, 7))
    first = library.import_study(tmp_path / "other.npz", tmp_path / "study").cases[1]
    written = first.scans["image"].stat().st_mtime_ns
    library.import_study(tmp_path / "other.npz", tmp_path / "study")
    assert (first.label, first.scans["image"].stat().st_mtime_ns) == ("1", written)
    medmnist(tmp_path / "other.npz", (6, 8))
    second = library.import_study(tmp_path / "other.npz", tmp_path / "study").cases[1]
    assert list(first.scans["image"].parent.iterdir()) == [second.scans["image"]]
    assert read_grid(second.scans["image"]).shape == (1, 6, 8)


def test_archives_that_lie_or_are_ambiguous_are_refused(tmp_path):
    medmnist(tmp_path / "chestmnist.npz", (5, 7), labels=14)
    (tmp_path / "cut.npz").write_bytes((tmp_path / "chestmnist.npz").read_bytes()[:500])
    np.savez(tmp_path / "pickled.npz", train_images=noise((1, 4, 4)), train_labels=np.array([{}]))
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "|u1", "fortran_order": False, "shape": (10**12, 1)})
    with zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive:
        archive.writestr("train_labels.npy", header.getvalue())
    causes = {"chestmnist": "14 labels", "cut": "cut short", "pickled": "not an array of numbers", "huge": "claims"}
    for name, words in causes.items():
        with pytest.raises(InputError, match=words):
            library.import_study(tmp_path / f"{name}.npz", tmp_path / "study")


def test_mrnet_planes_are_sequences_without_geometry(tmp_path):
    for split, case in (("train", "0000"), ("train", "0001"), ("valid", "1130")):
        for slices, plane in enumerate(("axial", "coronal", "sagittal"), 3):
            (tmp_path / "in" / split / plane).mkdir(parents=True, exist_ok=True)
            np.save(tmp_path / "in" / split / plane / f"{case}.npy", noise((slices, 8, 9)))
    for name, text in {"train-acl": "0000,0\n1,1\n", "valid-acl": "1130,1\r\n", "train-abnormal": "0000,1"}.items():
        (tmp_path / f"in/{name}.csv").write_text(text)
    study = library.import_study(tmp_path / "in", tmp_path / "study", label="ACL")
    assert [(case.id, case.split, case.label) for case in study.cases] == [
        ("0000", "train", "intact"),
        ("0001", "train", "tear"),
        ("1130", "val", "tear"),
    ]
    assert study.cases[0].others["abnormal"] == "abnormal"
    assert np.array_equal(read_volume(study.cases[0].scans["coronal"]).voxels, noise((4, 8, 9)))
    assert not library.Study.open(study.folder).has_geometry


def test_breast_imports_as_published(tmp_path):
    source = shared("breast-ultrasound")
    study = library.import_study(source, tmp_path / "study", classes=["3", "4A", "4b", "4c", "5"])
    assert Counter(case.label for case in study.cases) == {"3": 28, "4a": 33, "4b": 34, "4c": 37, "5": 34}
    assert Counter(case.others["pathology"] for case in study.cases) == {"benign": 92, "malignant": 74}
    first = study.cases[0]
    assert (first.id, first.mask.name, first.others["Shape"]) == ("case002", "case002_tumor.png", "oval")
    assert first.pixel_mm == pytest.approx(0.06462036)
    assert "Its class, 1," in problem_of(study, "case045")


def write_pictures(folder, names):
    lesion = np.zeros((32, 40), np.uint8)
    lesion[5:13, 10:22] = 255
    for seed, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(lesion if "mask" in name else noise((32, 40, 3), seed)).save(folder / name, dpi=(300, 300))


@pytest.mark.parametrize(
    "names",
    [
        ["lesion_1.png", "lesion_1_mask.png", "lesion_2.jpg", "lesion_2_mask.jpg"],
        ["lesion_1.png", "mask_lesion_1.bmp", "lesion_2.jpg", "mask_lesion_2.png"],
        ["images/lesion_1.png", "masks/lesion_1.png", "images/lesion_2.jpg", "masks/lesion_2.png"],
    ],
)
def test_each_picture_is_a_case_with_its_mask_in_pixels(tmp_path, names):
    write_pictures(tmp_path / "in", names)
    rows = [{"Filename": "lesion_1.png", "class": "4a"}, {"Filename": "lesion_2.jpg", "class": "3"}]
    write_rows(tmp_path / "in/labels.csv", rows)
    study = library.import_study(tmp_path / "in", tmp_path / "study")
    assert [(case.id, case.label) for case in study.cases] == [("lesion_1", "4a"), ("lesion_2", "3")]
    assert study.problems == []
    for case in study.cases:
        points = MaskFile.read(case.mask).lesion().points_mm
        assert (points.min(axis=0).tolist(), points.max(axis=0).tolist()) == ([10, 5, 0], [21, 12, 0])


def test_pictures_take_boxes_and_a_scale_from_the_table(tmp_path):
    write_pictures(tmp_path / "in", ["a.png", "b.png"])
    box = {"x_min": 10, "y_min": 5, "x_max": 21, "y_max": 12}
    rows = [{"case": case, "BI-RADS": "5", "pixel_mm": scale, **box} for case, scale in (("a", "0,08"), ("b", "-1"))]
    write_rows(tmp_path / "in/labels.csv", rows)
    study = library.import_study(tmp_path / "in", tmp_path / "study")
    assert [(case.label, case.box_mm, case.pixel_mm) for case in study.cases] == [("5", box, 0.08)]
    assert "pixel_mm is '-1'" in problem_of(study, "b")


def test_subfolders_are_classes_only_when_asked(tmp_path):
    write_pictures(tmp_path / "in", ["benign/1.png", "benign/1_mask.png", "benign/2.png", "malignant/3.png"])
    assert {case.label for case in library.import_study(tmp_path / "in", tmp_path / "plain").cases} == {""}
    study = library.import_study(tmp_path / "in", tmp_path / "study", label="folder")
    assert [(case.id, case.label, bool(case.mask)) for case in study.cases] == [
        ("1", "benign", True),
        ("2", "benign", False),
        ("3", "malignant", False),
    ]


def test_cropped_lld_mmri_keeps_its_folds_and_gives_a_submission(tmp_path):
    lists = {
        "labels": "MR1 6\nMR1_1 4\nMR2 0\nMR9 0",
        "train_fold1": "MR2 0",
        "val_fold1": "MR1 6\nMR1_1 4",
        "val_fold2": "MR2\t0\r\n",
        "labels_val_inaccessible": "MR3 -1\n",
    }
    for case in ("MR1", "MR1_1", "MR2", "MR3"):
        for slices, phase in enumerate(PHASES, 2):
            save(
                tmp_path / f"in/images/{case}/{phase}.nii.gz", Volume(noise((slices, 6, 7)), pixel_grid((slices, 6, 7)))
            )
    (tmp_path / "in/labels").mkdir()
    for name, text in lists.items():
        (tmp_path / f"in/labels/{name}.txt").write_text(text)
    study = library.import_study(tmp_path / "in", tmp_path / "study")
    assert [(case.id, case.patient, case.label, case.fold, case.split) for case in study.cases] == [
        ("MR1", "MR1", "HCC", "1", "train"),
        ("MR1_1", "MR1", "cyst", "1", "train"),
        ("MR2", "MR2", "haemangioma", "2", "train"),
        ("MR3", "MR3", "", "", "val"),
    ]
    assert not study.has_geometry and study.scaling["C+A"] == "C-pre" and "no scans" in problem_of(study, "MR9")

    cells = {f"p_{name}": 0.7 if name == "metastasis" else 0.05 for name in sorted(CLASSES)}
    write_rows(tmp_path / "predictions.csv", [{"case": case.id, **cells} for case in study.cases])
    write_submission(tmp_path, tmp_path / "team.json", tmp_path / "in/labels/labels_val_inaccessible.txt")
    entry = {"image_id": "MR3", "prediction": 3, "score": [0.05, 0.05, 0.05, 0.7, 0.05, 0.05, 0.05]}
    assert json.loads((tmp_path / "team.json").read_text()) == [entry]
    with pytest.raises(InputError, match="no prediction for MR9"):
        write_submission(tmp_path, tmp_path / "team.json", tmp_path / "in/labels/labels.txt")


def test_whole_lld_mmri_gets_its_true_spacing_and_every_phases_lesion_in_one_box(tmp_path):
    entries = []
    for number, phase in enumerate(PHASES):
        voxels, step = np.zeros((9, 40, 50), np.uint8), 1 + number % 2
        box = {
            "x_min": 3 + number,
            "x_max": 3 + number + 12 // step,
            "y_min": 20,
            "y_max": 20 + 8 // step,
            "z_min": 4,
            "z_max": 5,
        }
        voxels[4:6, 20 : box["y_max"], box["x_min"] : box["x_max"]] = 1
        save(tmp_path / f"in/images/MR1/1.2/1.2.{number}.nii.gz", Volume(voxels, pixel_grid(voxels.shape)))
        files = {"studyUID": "1.2", "seriesUID": f"1.2.{number}", "phase": phase}
        lesion = {"lesion": {"0": {"category": 2, "bbox": {"3D_box": box}}}}
        entries.append(files | {"pixel_spacing": [0.75 * step] * 2, "slice_thickness": 3, "annotation": lesion})
    (tmp_path / "in/labels").mkdir()
    (tmp_path / "in/labels/Annotation.json").write_text(json.dumps({"Annotation_info": {"MR1": entries, "MR2": [{}]}}))
    study = library.import_study(tmp_path / "in", tmp_path / "study")
    (case,) = study.cases
    low, high = np.reshape(list(case.box_mm.values()), (2, 3))
    assert (case.label, len(case.scans), (high - low).tolist()) == ("abscess", 8, [9, 6, 6])
    for path in case.scans.values():
        found = Lesion.from_mask(read_volume(path))
        assert found.points_mm.mean(axis=0) == pytest.approx((low + high) / 2) and found.volume_mm3 == pytest.approx(
            9 * 6 * 6
        )
    assert "incomplete" in problem_of(study, "MR2")
