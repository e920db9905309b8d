"""Prepared crops of noise, and random weights. They cost as much time as real ones, and need no scans or download."""

import os
from pathlib import Path

import numpy as np
import timm
from safetensors.torch import save_file

from TumorTransformerLib.files import digest
from TumorTransformerLib.imaging.crop_geometry import CropSettings
from TumorTransformerLib.imaging.geometry import AXIAL, Grid
from TumorTransformerLib.imaging.intensities import STATISTICS
from TumorTransformerLib.models.weight_files import WEIGHTS_VARIABLE, weights_in
from TumorTransformerLib.study.prepared import Findings, Prepared, PreparedCase, write_arrays


def write_crops(folder: Path, settings: CropSettings, sequences: int, count: int) -> Prepared:
    random, names, cases = np.random.default_rng(0), [f"S{number}" for number in range(sequences)], []
    grid = Grid.centred((0, 0, 0), AXIAL, (1.0, 1.0, 1.0), settings.shape).to_json()
    ball = np.linalg.norm(np.indices(settings.shape).T / settings.shape - 0.5, axis=-1).T < 0.35
    images = (ball + random.random((count + sequences, *settings.shape), np.float32)).astype(np.float16) / 2
    for number in range(count):
        key = digest(number)
        write_arrays(folder, key, dict(zip(names, images[number:], strict=False)), ball)
        statistics = {name: random.random(len(STATISTICS)).tolist() for name in names}
        findings = Findings(grid, grid, 1000 + random.random(), statistics, [key], [], [])
        cases.append(PreparedCase(f"{number:05}", "", str(number % 2), "", "", key, key, findings))
    (prepared := Prepared(folder, settings, dict.fromkeys(names, "tissue"), cases, [])).save()
    return prepared


def use_random_weights(folder: Path, name: str) -> None:
    save_file(timm.create_model(name).state_dict(), weights_in(folder, name))
    os.environ[WEIGHTS_VARIABLE] = str(folder)
