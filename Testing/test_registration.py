import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

import TumorTransformerLib as library
from benchmarks.planted import plant
from TumorTransformerLib.imaging.geometry import IDENTITY, Volume, about, apply, translation
from TumorTransformerLib.imaging.itk import to_image, to_matrix
from TumorTransformerLib.imaging.lesions import Lesion
from TumorTransformerLib.imaging.masks import MaskFile
from TumorTransformerLib.imaging.reading import read_volume
from TumorTransformerLib.imaging.registration.align import Aligner
from TumorTransformerLib.imaging.registration.edges import orientations, turning
from TumorTransformerLib.jobs.phantoms import make_phantom

from .helpers import command, points_of, problem_of, real, rows_of, save


@pytest.fixture(scope="module")
def phantom():
    return make_phantom(1)


def lesion_of(phantom):
    return Lesion.from_mask(Volume(phantom.mask.voxels > 0, phantom.mask.grid))


def error_mm(found, truth, lesion):
    return np.linalg.norm(apply(found, lesion.points_mm) - apply(truth, lesion.points_mm), axis=1).mean()


def study_of(tmp_path, phantom, **replaced):
    for name, volume in (phantom.scans | {"mask": phantom.mask} | replaced).items():
        save(tmp_path / "in/a" / f"{name}.nii.gz", volume)
    return library.import_study(tmp_path / "in", tmp_path / "study", reference="T1").folder


def noise_like(volume):
    return Volume(np.random.default_rng(0).uniform(50, 100, volume.grid.shape), volume.grid)


@pytest.mark.parametrize("marked", [True, False])
def test_the_transform_maps_fixed_points_to_moving_points(phantom, marked):
    images = [to_image(volume) for volume in (*phantom.scans.values(), phantom.mask)]
    result = library.register(*images[: 2 + marked])
    assert result.status == "registered"
    assert result.transform.TransformPoint(phantom.nodule_mm.tolist()) == pytest.approx(
        apply(phantom.motion, phantom.nodule_mm), abs=0.4
    )


@pytest.mark.parametrize("number", range(3))
def test_aligned_sequences_stay_exactly_so(number):
    phantom = make_phantom(number, misaligned=False)
    for lesion in (lesion_of(phantom), None):
        found = Aligner(phantom.scans["T1"], lesion).align(phantom.scans["T2"])
        assert found.status == "already aligned" and np.array_equal(found.transform, IDENTITY)


def test_a_small_error_is_not_taken_for_alignment():
    phantom, shift = make_phantom(0, misaligned=False), translation([1.5, 0, 0])
    moving = Volume(phantom.scans["T2"].voxels, phantom.scans["T2"].grid.moved(shift))
    found = Aligner(phantom.scans["T1"], lesion_of(phantom)).align(moving)
    assert error_mm(found.transform, shift, lesion_of(phantom)) < 0.4


@pytest.mark.parametrize("slab", [False, True])
def test_a_distant_start_and_a_thin_slab_are_recovered(phantom, slab):
    moving, lesion = phantom.scans["T2"], lesion_of(phantom)
    if slab:
        middle = round(moving.grid.index_of(apply(phantom.motion, lesion.points_mm.mean(axis=0)))[0])
        moving = moving.part(np.s_[middle - 3 : middle + 3, 0:96, 0:96])
    far = about(np.zeros(3), Rotation.from_rotvec([0, 0, 18], degrees=True).as_matrix(), [300, -150, 90])
    found = Aligner(phantom.scans["T1"], lesion).align(Volume(moving.voxels, moving.grid.moved(far)))
    assert found.status == "registered"
    assert error_mm(found.transform, far @ phantom.motion, lesion) < 1.5


def test_single_slices_are_aligned_in_plane():
    phantom = make_phantom(0, misaligned=False)
    fixed = phantom.scans["T1"].part(np.s_[26:27, 0:104, 0:104])
    found = Aligner(fixed).align(Volume(1000 - fixed.voxels, fixed.grid.moved(translation([7, -4, 0]))))
    assert apply(found.transform, fixed.grid.centre_mm) - fixed.grid.centre_mm == pytest.approx([7, -4, 0], abs=0.5)


def test_edges_turn_as_their_formula_says():
    gradients = np.random.default_rng(0).normal(size=(3, 9)).astype(np.float32)
    for axis, expected in zip(np.eye(3), turning(orientations(gradients, 1)), strict=True):
        turn = Rotation.from_rotvec(0.01 * axis).as_matrix().astype(np.float32)
        change = orientations(turn.T @ gradients, 1) - orientations(turn @ gradients, 1)
        assert change / 0.02 == pytest.approx(expected, abs=1e-3)


def test_a_lesion_beside_a_skull_does_not_slide_along_it(phantom):
    grid = phantom.scans["T1"].grid
    skull = np.exp(-(((np.linalg.norm(points_of(grid), axis=-1) - 45) / 3) ** 2))
    spot = np.linalg.norm(points_of(grid) - [0, 33, 0], axis=-1) < 7
    noise = np.random.default_rng(0).normal(0, 0.03, (2, *grid.shape))
    fixed, moving = Volume(skull + 0.3 * spot + noise[0], grid), Volume(skull - 0.1 * spot + noise[1], grid)
    lesion = Lesion.from_mask(Volume(spot, grid))
    assert error_mm(Aligner(fixed, lesion).align(moving).transform, IDENTITY, lesion) < 0.7


@pytest.mark.parametrize(
    ("case", "fixed", "moving", "limit_mm"),
    [("ReMIND-022", "T1c", "T2", 1), *(("ProstateX-0000", "T2", name, 2) for name in ("ADC", "DWI_b800", "T2_cor"))],
)
def test_planted_errors_in_real_scans_are_undone_at_the_lesion(case, fixed, moving, limit_mm):
    lesion, scan = MaskFile.read(real(case, "mask")).lesion(), read_volume(real(case, moving))
    aligner = Aligner(read_volume(real(case, fixed)), lesion)
    untouched = aligner.align(scan).transform
    assert error_mm(untouched, IDENTITY, lesion) < 3.5
    for local in (False, True):
        planted = plant(scan, apply(untouched, lesion.points_mm.mean(axis=0)), np.random.default_rng(7), local)
        assert error_mm(aligner.align(planted.moving).transform, planted.truth @ untouched, lesion) < limit_mm


def test_another_organ_is_never_passed_off_as_aligned():
    result = library.register(real("ReMIND-022", "T1c"), real("ProstateX-0000", "ADC"), real("ReMIND-022", "mask"))
    assert result.doubtful


def test_a_failed_alignment_is_listed_until_the_user_accepts_it(tmp_path, phantom):
    study = study_of(tmp_path, phantom, T2=noise_like(phantom.scans["T2"]))
    assert "(review): The alignment of T2 to T1 is doubtful" in problem_of(library.prepare(study), "a")
    assert rows_of(study / "registration.csv")[0]["status"] == "doubtful"
    assert "doubtful" in rows_of(study / "problems.csv")[0]["problem"]
    library.review(study, "a", "t2", "accept")
    assert library.prepare(study).problems == []
    assert rows_of(study / "registration.csv")[0]["status"] == "corrected"


@pytest.mark.parametrize("how", ["saved over", "edited", "review"])
def test_a_users_correction_wins_and_is_never_overwritten(tmp_path, phantom, how):
    study = study_of(tmp_path, phantom)
    automatic = library.prepare(study)
    automatic_crop = automatic.arrays(automatic.cases[0])[1]
    path = study / "transforms/a/T2_to_T1.tfm"
    assert error_mm(to_matrix(sitk.ReadTransform(str(path))), phantom.motion, lesion_of(phantom)) < 0.4
    if how == "edited":
        lines = path.read_text().splitlines()
        lines[4] = "Parameters: 1 0 0 0 1 0 0 0 1 3 4 0"
        path.write_text("\n".join(lines) + "\n")
    else:
        target = path if how == "saved over" else tmp_path / "mine.tfm"
        sitk.WriteTransform(sitk.TranslationTransform(3, (3, 4, 0)), str(target))
        if how == "review":
            library.review(study, "a", "T2", target)
    written = path.read_bytes()
    library.import_study(tmp_path / "in", study)
    corrected = library.prepare(study)
    assert path.read_bytes() == written
    assert [rows_of(study / "registration.csv")[0][column] for column in ("status", "shift_mm")] == ["corrected", "5.0"]
    assert not np.array_equal(corrected.arrays(corrected.cases[0])[1], automatic_crop)
    library.review(study, "a", "T2", "reset")
    assert library.prepare(study).cases == automatic.cases


def test_a_mask_drawn_on_another_sequence_is_carried_to_the_reference(tmp_path, phantom):
    grid = phantom.scans["T2"].grid
    on_t2 = np.linalg.norm(points_of(grid) - apply(phantom.motion, phantom.nodule_mm), axis=-1) < 8
    prepared = library.prepare(study_of(tmp_path, phantom, mask=Volume(on_t2.astype(np.uint8), grid)))
    assert prepared.cases[0].crop_grid.centre_mm == pytest.approx(phantom.nodule_mm, abs=1.3)


def test_the_command_writes_an_itk_file_and_flags_doubt(tmp_path, phantom):
    paths = [save(tmp_path / f"{name}.nrrd", volume) for name, volume in phantom.scans.items()]
    done = command("register", *paths, tmp_path / "out.tfm", "--lesion", save(tmp_path / "mask.nrrd", phantom.mask))
    assert done.returncode == 0
    assert error_mm(to_matrix(sitk.ReadTransform(str(tmp_path / "out.tfm"))), phantom.motion, lesion_of(phantom)) < 0.4
    done = command("register", paths[0], save(paths[1], noise_like(phantom.scans["T2"])), tmp_path / "bad.tfm")
    assert done.returncode == 3 and "Doubtful" in done.stdout
