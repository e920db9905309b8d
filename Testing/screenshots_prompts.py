"""The Prompts tab, on a real brain scan that is posed at random, with a synthetic lesion in every other copy."""

import numpy as np

import TumorTransformerLib as library
from benchmarks.planted import posed
from TumorTransformerLib.imaging.geometry import AXIAL, Grid, Volume, apply
from TumorTransformerLib.imaging.reading import read_volume, write_nifti

from .helpers import command, points_of, real, write_rows


def drive(desk, shoot, home):
    scan, random, rows = read_volume(real("ReMIND-022", "T2")), np.random.default_rng(0), []
    grid = Grid.centred(scan.grid.centre_mm, AXIAL, 5.0, 48)
    for number in range(29):
        voxels, motion = posed(scan, grid, random)
        distances = np.linalg.norm(points_of(grid) - apply(motion, grid.centre_mm + np.array([25, 10, 30])), axis=-1)
        write_nifti(path := home / f"posed/{number}.nii.gz", Volume(voxels + (distances < 22) * (number % 2), grid))
        rows.append(
            {
                "case": f"posed {number + 1}",
                "T2": path,
                "fold": number // 2 % 2,
                "label": ("none", "planted")[number % 2],
            }
        )
    study = library.import_study(write_rows(home / "posed.csv", rows), home / "posed study").folder
    # In another process: torch and Mesa each bring an LLVM, and cannot share one.
    command("train", study, home / "posed run", "--model=pg3d", "--recipe=quick", "--folds=2", "--set=epochs=200")
    desk.session.openStudy(study, "posed 2")
    desk.session.predictions.choose(home / "posed run")
    panel = desk.window.open("Prompts")
    desk.wait(lambda: panel.spatial and desk.session.view)
    shoot("prompts")
