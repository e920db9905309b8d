"""Training on more crops than the process ever holds: its peak memory, for a cohort and for one four times as large."""

import shutil
from pathlib import Path

from TumorTransformerLib.imaging.crop_geometry import CropSettings

from .noise import write_crops
from .results import Result, Target, duration, table
from .timing import timed_command

SEQUENCES, SHAPE, COHORTS = 8, (64, 128, 128), (70, 280)


def measure(work: Path) -> Result:
    rows = []
    for count in COHORTS:
        crops = write_crops(work / "crops", CropSettings(layout="volume", shape=SHAPE), SEQUENCES, count).folder
        gigabytes = sum(path.stat().st_size for path in crops.rglob("*.safetensors")) / 1e9
        options = ["--model=resnet18", "--recipe=quick", "--folds=2", "--device=cpu", "--set=epochs=1"]
        cost = timed_command("train", crops, work / f"run {count}", *options)
        rows.append([count, f"{gigabytes:.1f} GB", f"{cost.gigabytes:.1f} GB", duration(cost.seconds)])
        shutil.rmtree(crops)
    target = Target("Peak memory in training, against the crops' size", cost.gigabytes / gigabytes, most=0.5)
    return Result(table(["Cases", "Their crops", "Peak memory", "Time"], rows), [target])
