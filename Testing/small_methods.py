"""Every method's way of training, each as small as will still run all of its code, on synthetic cases."""

import TumorTransformerLib as library
from TumorTransformerLib.imaging.reading import write_picture

from .helpers import rows_of, write_case, write_rows
from .nodules import CATEGORIES, COLUMNS, picture

_PG3D = {"voxels": 12**3, "pretraining_epochs": 1, "rotation_degrees": 5, "batch_size": 8}
WAYS = {
    "radioformer quick": {"encoder_depth": 1, "members": 1, "batch_size": 5},
    "radioformer full": {"encoder_depth": 1, "members": 1, "batch_size": 3, "sequence_dropout": 0.5},
    "pg3d quick": _PG3D,
    "pg3d paper": _PG3D | {"depth": 1, "decoder_depth": 1, "keep_patients": True},
    "birads quick": {"side": 56, "encoder_depth": 2, "batch_size": 4},
    "birads paper": {"batch_size": 3, "context_depth": 1, "decoder_depth": 1},
    "resnet18 quick": {"voxels": 12**3, "slices": 2, "side": 56, "batch_size": 4, "learning_rate": 1e-5},
}


def options_of(way):
    model, recipe = way.split()
    return {"model": model, "recipe": recipe, "folds": 1, "precision": "fp32", "settings": {"epochs": 2} | WAYS[way]}


def write_studies(folder):
    """By model. PG3D makes prompts only from five patients a class."""
    pictures = []
    for number in range(9):
        pixels, _, box = picture(number, number % 3)
        write_picture(folder / f"{number}.png", pixels)
        row = {"case": number, "image": f"{number}.png", "label": CATEGORIES[number % 3]}
        pictures.append(row | {"split": ("train", "val", "test")[number // 3]} | dict(zip(COLUMNS, box, strict=True)))
    studies = {"birads": library.import_study(write_rows(folder / "pictures.csv", pictures), folder / "birads").folder}
    for model, training in (("radioformer", 4), ("pg3d", 14)):
        splits, scans = ["test"] * 3 + ["val"] * 2 + ["train"] * training, folder / f"{model} scans"
        for number in range(len(splits)):
            write_case(scans / str(number), number, ("T1", "T2"), lesion=1.5 + number % 2 + number / 20)
        write_rows(scans / "labels.csv", [{"case": n, "label": n % 2, "split": s} for n, s in enumerate(splits)])
        studies[model] = library.import_study(scans, folder / model).folder
    return studies | {"resnet18": studies["radioformer"]}


def network_probabilities(run):
    rows = rows_of(run / "parts/network.csv")
    return [float(value) for row in rows for name, value in row.items() if name.startswith("p_")]
