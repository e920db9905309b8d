import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import TumorTransformerLib as library
from TumorTransformerLib import InputError
from TumorTransformerLib.imaging.crop_geometry import CropSettings
from TumorTransformerLib.imaging.crops import cut_crops
from TumorTransformerLib.imaging.geometry import Volume, apply, translation
from TumorTransformerLib.imaging.lesions import Lesion
from TumorTransformerLib.imaging.reading import read_volume, write_nifti
from TumorTransformerLib.imaging.scaling import propose_rules, with_overrides

from .helpers import SMALL, ball, problem_of, real, save, scan, write_case, write_rows


def crops_of(scans, rules=None, mask=None, settings=None):
    lesion = Lesion.from_mask(Volume((mask or ball()).voxels > 0, SMALL))
    return cut_crops(scans, next(iter(scans)), lesion, rules or propose_rules(list(scans)), settings or CropSettings())


def multiple(crops, name):
    """The lesion's median, as a multiple of the scale's unit."""
    return 2 ** (np.median(crops.images[name][crops.lesion > 0.99]) / 2 + 1) - 1


@given(st.floats(1e-3, 1e5), st.floats(0.3, 4))
def test_a_lesion_keeps_its_contrast_to_tissue_whatever_the_gain(gain, contrast):
    assert multiple(crops_of({"T2": scan(tissue=gain, lesion=contrast)}), "T2") == pytest.approx(contrast, abs=0.03)


def test_phases_share_one_scale_and_the_papers_scaling_erases_it():
    scans = {"pre": scan(1), "arterial": scan(1, tissue=250)}
    ours, papers = crops_of(scans), crops_of(scans, settings=CropSettings(as_published=True))
    assert [multiple(ours, name) for name in scans] == pytest.approx([2, 5], rel=0.02)
    assert papers.images["pre"] == pytest.approx(papers.images["arterial"], abs=1e-5)
    assert (papers.images["pre"].min(), papers.images["pre"].max()) == (0, 1)


def test_real_contrast_phases_keep_their_enhancement():
    scans = {name: read_volume(real("ProstateX-0218", name)) for name in ("DCE_008s", "DCE_299s")}
    gland = Lesion.from_point(scans["DCE_008s"].grid.centre_mm)
    crops = cut_crops(scans, "DCE_008s", gland, propose_rules(list(scans)), CropSettings())
    assert multiple(crops, "DCE_299s") > 2 * multiple(crops, "DCE_008s")


@pytest.mark.parametrize("unit", [1000, 1, 0.001])
def test_adc_keeps_its_own_units_from_any_vendor(unit):
    assert multiple(crops_of({"ADC": scan(tissue=1.6 * unit, lesion=0.5)}), "ADC") == pytest.approx(0.8, rel=0.02)


def test_ct_is_recognised_by_its_values(tmp_path):
    voxels = np.where(ball(radius_mm=30).voxels, 50, -1000) + 200 * ball().voxels.astype(int)
    save(tmp_path / "in/a/venous.nii.gz", Volume(voxels.astype(np.int16), SMALL))
    assert library.import_study(tmp_path / "in", tmp_path / "study").scaling == {"venous": "ct"}
    assert multiple(crops_of({"CT": Volume(voxels, SMALL)}), "CT") == pytest.approx(2)


def test_rules_are_proposed_from_names():
    liver = ["T2WI", "DWI", "In Phase", "Out Phase", "C-pre", "C+A", "C+V", "C+Delay"]
    shared = {name: rule for name, rule in propose_rules(liver).items() if rule != "tissue"}
    assert shared == {"C+A": "C-pre", "C+V": "C-pre", "C+Delay": "C-pre", "Out Phase": "In Phase"}
    assert propose_rules(["DCE_10", "DCE_9", "T1", "T1c", "dADC"]) == {
        **{"dADC": "adc", "DCE_9": "tissue", "DCE_10": "DCE_9", "T1": "tissue", "T1c": "tissue"}
    }
    assert with_overrides(propose_rules(["T1", "T1c"]), {"t1c": "t1"}) == {"T1": "tissue", "T1c": "T1"}
    with pytest.raises(InputError, match="not scaled by its own tissue"):
        with_overrides(propose_rules(["A", "B"]), {"A": "B", "B": "A"})


@pytest.mark.parametrize("published", [False, True])
@pytest.mark.parametrize("where", [np.s_[:3, :4, :5], np.s_[7:8, 10:15, 20:24], np.s_[19:, 35:, 35:]])
def test_a_lesion_at_the_border_or_on_one_slice_is_centred(where, published):
    voxels = np.zeros(SMALL.shape, np.uint8)
    voxels[where] = 1
    mask = Volume(voxels, SMALL)
    crops = crops_of({"T1": scan(mask=mask)}, mask=mask, settings=CropSettings(as_published=published))
    assert crops.images["T1"].shape == (16, 128, 128) and np.isfinite(crops.images["T1"]).all()
    assert ndimage.center_of_mass(crops.lesion) == pytest.approx([7.5, 63.5, 63.5], abs=0.1)


@pytest.mark.parametrize("published", [False, True])
def test_a_constant_scan_gives_a_finite_crop(published):
    crops = crops_of({"T1": Volume(np.full(SMALL.shape, 7.0), SMALL)}, settings=CropSettings(as_published=published))
    assert crops.images["T1"] == pytest.approx(0, abs=1e-5)


def test_invalid_voxels_are_counted_left_out_and_filled(tmp_path):
    for name, spoilt in {"clean": np.s_[:0], "some": np.s_[10, 19:21, 18:21], "all": ball().voxels > 0}.items():
        volume = scan()
        volume.voxels[spoilt] = np.nan
        volume.voxels[0, 0, :2] = np.inf if name == "some" else 100
        write_nifti(write_case(tmp_path / "in" / name) / "T1.nii.gz", volume)
    prepared = library.prepare(library.import_study(tmp_path / "in", tmp_path / "study").folder)
    clean, some = prepared.cases
    assert "8 NaN or infinite" in problem_of(prepared, "some")
    assert "set aside" in problem_of(prepared, "all") and "NaN" in problem_of(prepared, "all")
    assert some.findings.statistics["T1"] == pytest.approx(clean.findings.statistics["T1"], abs=0.05)
    assert prepared.arrays(some) == pytest.approx(prepared.arrays(clean), abs=0.2)


def test_a_blank_or_distant_sequence_counts_as_missing():
    blank, distant = Volume(np.zeros(SMALL.shape), SMALL), Volume(scan().voxels, SMALL.moved(translation([0, 0, 90])))
    crops = crops_of({"T1": scan(), "blank": blank, "distant": distant})
    assert list(crops.images) == ["T1"]
    assert [remark.effect for remark in crops.remarks] == ["review", "review"]


def test_boxes_and_points_are_cropped_in_place_and_only_a_point_has_no_size(tmp_path):
    save(tmp_path / "T1.nii.gz", scan())
    box = dict(zip(("x_min", "y_min", "z_min", "x_max", "y_max", "z_max"), (5, -25, 24, 23, -7, 42), strict=True))
    marks = {"box": box, "point": {"x": 14, "y": -16, "z": 33}, "ras": {"x": -140, "y": 160, "z": 33}}
    marks |= {"flat": {"x": 14, "y": -16}, "typo": {"x": "l4", "y": -16, "z": 33}, "unmarked": {}}
    table = write_rows(tmp_path / "c.csv", [{"case": name, "T1": "T1.nii.gz", **mark} for name, mark in marks.items()])
    prepared = library.prepare(library.import_study(table, tmp_path / "study").folder)
    assert [case.findings.volume_mm3 for case in prepared.cases] == [pytest.approx(4 / 3 * np.pi * 9**3, 0.02), None]
    for case in prepared.cases:
        bright = ndimage.center_of_mass(prepared.arrays(case)[0] > 0.6)
        assert apply(case.crop_grid.to_lps, bright) == pytest.approx([14, -16, 33], abs=0.3)
    for case, words in {"ras": "negate", "flat": "no z", "typo": "x is 'l4'", "unmarked": "No lesion"}.items():
        assert words in problem_of(prepared, case)


def test_a_cohort_with_no_marks_uses_whole_volumes(tmp_path):
    save(tmp_path / "in/a/T1.nii.gz", scan())
    prepared = library.prepare(library.import_study(tmp_path / "in", tmp_path / "study").folder)
    assert prepared.cases[0].crop_grid.contains(SMALL.corners_mm).all()


def test_slightly_skewed_axes_open_with_a_note(tmp_path):
    path = write_case(tmp_path / "in/a") / "T1.nii.gz"
    nifti = nibabel.load(path)
    skewed = nifti.affine.copy()
    skewed[0, 1] += 0.004
    nibabel.save(nibabel.Nifti1Image(nifti.get_fdata(), skewed), path)
    prepared = library.prepare(library.import_study(tmp_path / "in", tmp_path / "study").folder)
    assert len(prepared.cases) == 1
    assert "(note): The axes of T1 are 0.11 degrees from perpendicular" in problem_of(prepared, "a")
