"""`python -m Testing.screenshots OUT`: drive the panels on real scans in the test host, and write a picture of each.

The scans are the prostate patients of ../shared/data. Two cannot train a model, so noisy copies stand in, with
made-up labels and folds that leak. The pictures show the panels; their probabilities mean nothing.
"""

import sys
import tempfile
from importlib import import_module
from pathlib import Path

import numpy as np

from TumorTransformerLib.imaging.geometry import Volume
from TumorTransformerLib.imaging.reading import read_volume, write_nifti

from .helpers import real, write_rows
from .host.desk import Desk
from .host.pictures import screenshot

SEQUENCES = ("T2", "ADC", "DWI_b800")


def write_cohort(folder):
    """ProstateX-0000 as it is, and noisy copies of it and of ProstateX-0218 to train on."""
    random = np.random.default_rng(0)
    rows = [{"case": "ProstateX-0000", **{name: real("ProstateX-0000", name) for name in (*SEQUENCES, "mask")}}]
    for number in range(8):
        patient, row = (
            ("ProstateX-0000", "ProstateX-0218")[number % 2],
            {"case": f"noisy copy {number + 1}", "fold": number // 4},
        )
        for name in SEQUENCES:
            scan, row[name] = read_volume(real(patient, name)), folder / row["case"] / f"{name}.nii.gz"
            write_nifti(
                row[name], Volume((scan.voxels + random.normal(0, 5, scan.grid.shape)).astype(np.int16), scan.grid)
            )
        if number % 2:
            centre = read_volume(real(patient, "T2")).grid.centre_mm
            row |= {
                f"{axis}_{end}": round(centre[at] + reach, 1)
                for end, reach in (("min", -6), ("max", 6))
                for at, axis in enumerate("xyz")
            }
        rows.append(
            row | ({"label": "made-up B"} if number % 2 else {"label": "made-up A", "mask": real(patient, "mask")})
        )
    return write_rows(folder / "cohort.csv", rows)


def main(out, home):
    out.mkdir(parents=True, exist_ok=True)
    with Desk(home) as desk:
        window, session = desk.window, desk.session

        def shoot(name):
            desk.settle()
            screenshot(desk, out / f"{name}.png")

        form = window.open("Cases").importForm
        form.source.choose(str(write_cohort(home)))
        shoot("start")
        desk.click(form.start)
        desk.wait(lambda: session.view)
        session.openCase("ProstateX-0000")
        registration = window.open("Registration")
        desk.click(registration.alignAll)
        shoot("registration")
        registration.comparison.setCurrentText("Checkerboard")
        shoot("registration-checkerboard")
        roi = window.open("ROI")
        for number, name in ((2, "roi-tissue"), (1, "roi-network"), (0, "roi")):
            roi.shown.currentIndex = number
            shoot(name)
        train = window.open("Train")
        train.folds.value = 2
        desk.wait(lambda: "will take" in train.estimate.text)
        shoot("train-estimate")
        desk.click(train.start)
        desk.wait(lambda: len(train.curves.losses) == 2 or session.message.isError)
        screenshot(desk, out / "train-running.png")
        shoot("train")
        predict = window.open("Predict")
        desk.wait(lambda: session.predictions.maps)
        desk.click(predict.keySlice)
        shoot("predict")
        for title in window.panels:
            if not (out / f"{title.lower()}.png").exists():
                window.open(title)
                shoot(title.lower())
        # Each closes the study, or opens one of its own.
        for path in sorted(Path(__file__).parent.glob("screenshots_*.py")):
            session.openStudy(home / "cohort study")
            import_module(f"{__package__}.{path.stem}").drive(desk, shoot, home)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder))
