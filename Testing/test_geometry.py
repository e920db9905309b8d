import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from TumorTransformerLib import InputError
from TumorTransformerLib.files import atomic, file_name
from TumorTransformerLib.imaging.geometry import AXIAL, Grid, Volume, affine, apply
from TumorTransformerLib.imaging.itk import grid_of
from TumorTransformerLib.imaging.reading import read_file, read_grid, read_volume, write_nifti
from TumorTransformerLib.imaging.resampling import block_mean, resample, resample_averaging

from .helpers import STORAGE_ORDERS, points_of, real, restored, save, scan

turns = st.tuples(*[st.floats(-180, 180)] * 3)


def turned(degrees, shape=(4, 5, 6)):
    axes = Rotation.from_rotvec(degrees, degrees=True).as_matrix() @ AXIAL
    return Grid.centred((5, -7, 900), axes, (3.0, 1.0, 2.0), shape)


@pytest.mark.parametrize("ending", [".nii.gz", ".nii", ".nrrd", ".mha", ".mhd"])
def test_a_voxel_is_read_at_its_patient_position(tmp_path, ending):
    voxels = np.zeros((8, 16, 32), np.int16)
    voxels[3, 7, 20] = 9
    image = sitk.GetImageFromArray(voxels)
    image.SetSpacing((0.5, 2, 5))
    image.SetOrigin((100, 200, 300))
    image.SetDirection((0, -1, 0, 1, 0, 0, 0, 0, 1))  # i runs posterior, j right
    sitk.WriteImage(image, str(tmp_path / f"a{ending}"))
    volume = read_volume(tmp_path / f"a{ending}")
    assert apply(volume.grid.to_lps, np.argwhere(volume.voxels == 9)[0]) == pytest.approx([86, 210, 315])


@given(turns)
@example((45, 0, 0))
@example((0, 45, 0))
@example((0, 0, -45))
def test_all_48_storage_orders_become_one_array(degrees):
    volume = Volume(np.arange(120.0).reshape(4, 5, 6), turned(degrees))
    expected = volume.canonical()
    for order, flips in STORAGE_ORDERS:
        found = restored(volume, order, flips).canonical()
        assert np.array_equal(found.voxels, expected.voxels)
        assert found.grid.to_lps == pytest.approx(expected.grid.to_lps)


@given(turns, turns)
def test_resampling_keeps_a_ramp_in_patient_space(source_turn, target_turn):
    source = turned(source_turn, (20, 60, 30))
    target = turned(target_turn)
    slope = np.array([1.0, -2.0, 0.5])
    volume = Volume(points_of(source) @ slope, source)
    for method in (resample, resample_averaging):
        assert method(volume, target) == pytest.approx(points_of(target) @ slope, abs=1e-2)
    coarse = block_mean(volume, np.array([2, 7, 3]))
    assert coarse.voxels == pytest.approx(points_of(coarse.grid) @ slope, abs=1e-2)


def test_a_thick_crop_slice_does_not_skip_a_thin_structure():
    fine = Grid.centred((0, 0, 0), AXIAL, 1.0, 16)
    voxels = np.zeros(fine.shape)
    voxels[4] = 8
    assert resample_averaging(Volume(voxels, fine), fine.with_shape((4, 16, 16)))[:, 3, 3].tolist() == [0, 2, 0, 0]


def test_shear_in_the_header_keeps_anatomy_in_place(tmp_path):
    sheared = affine([[1, 0, 0], [0, 1, 0.5], [0, 0, 2]], [0, 0, 0])
    voxels = np.zeros((20, 20, 20), np.float32)
    voxels[5, 6, 16] = 1  # RAS (5, 6 + 8, 32)
    nifti = nibabel.Nifti1Image(voxels, sheared)
    nifti.set_qform(np.diag([1, 1, 2, 1]), 1)
    nibabel.save(nifti, tmp_path / "tilted.nii")
    spot = Grid.centred((-5, -14, 32), AXIAL, 1.0, 1)
    assert resample(read_volume(tmp_path / "tilted.nii"), spot).item() == pytest.approx(1)


@pytest.mark.parametrize(("qform_code", "sform_code"), [(1, 1), (1, 2), (0, 2), (1, 0), (2, 1), (0, 0)])
def test_two_geometries_in_one_header_are_settled_as_itk_does(tmp_path, qform_code, sform_code):
    nifti = nibabel.Nifti1Image(np.zeros((4, 5, 6), np.int16), None)
    nifti.set_qform(affine(np.diag([1, 2, 3]), [10, 20, 30]), qform_code)
    nifti.set_sform(affine(np.diag([1, 2, 3]), [-40, 50, 60]), sform_code)
    nibabel.save(nifti, tmp_path / "a.nii")
    expected = grid_of(sitk.ReadImage(str(tmp_path / "a.nii")))
    assert read_grid(tmp_path / "a.nii").to_lps == pytest.approx(expected.to_lps)


@pytest.mark.parametrize(("case", "name"), [("ReMIND-022", "T1c"), ("ProstateX-0000", "T2_cor")])
def test_real_scans_read_and_write_as_simpleitk_reads_them(tmp_path, case, name):
    write_nifti(tmp_path / "copy.nii", read_file(real(case, name)).volume)
    original, copy = sitk.ReadImage(str(real(case, name))), sitk.ReadImage(str(tmp_path / "copy.nii"))
    assert np.array_equal(sitk.GetArrayViewFromImage(original), sitk.GetArrayViewFromImage(copy))
    assert grid_of(copy).corners_mm == pytest.approx(grid_of(original).corners_mm, abs=0.01)


@pytest.mark.parametrize("ending", [".nii.gz", ".nii", ".nrrd", ".mha"])
def test_a_file_cut_short_is_refused_by_name(tmp_path, ending):
    path = save(tmp_path / f"cut{ending}", scan())
    path.write_bytes(path.read_bytes()[:30_000])
    with pytest.raises(InputError, match=r"cut\..* cannot be read"):
        read_volume(path)


def test_a_header_that_claims_terabytes_is_refused_unread(tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((20_000, 20_000, 20_000))
    (tmp_path / "huge.nii").write_bytes(header.binaryblock + bytes(100))
    with pytest.raises(InputError, match="the limit is"):
        read_volume(tmp_path / "huge.nii")


def test_several_volumes_in_one_file_are_not_taken_for_one(tmp_path):
    for count in (1, 3):
        nibabel.save(nibabel.Nifti1Image(np.ones((4, 5, 6, count), np.int16), np.eye(4)), tmp_path / f"{count}.nii")
    assert read_volume(tmp_path / "1.nii").voxels.shape == (6, 5, 4)
    with pytest.raises(InputError, match="holds 3 volumes"):
        read_volume(tmp_path / "3.nii")


@given(st.text(min_size=1, max_size=12), st.text(min_size=1, max_size=12))
@example("..", "%2E%2E")
@example("a/b", "CON")
def test_file_names_stay_in_their_folder_and_apart(first, second):
    name = file_name(first)
    assert not set(name) & set('/\\:*?"<>|\0') and name.strip(". ") and not name.startswith(".")
    assert (name == file_name(second)) == (first == second)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "kept.txt").write_text("old")
    with pytest.raises(OSError), atomic(tmp_path / "kept.txt") as scratch:
        scratch.write_text("half")
        raise OSError("disk full")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
