"""Synthetic pictures, a synthetic model and scripted readers, for the tests of annotation and reader studies."""

import json
import zlib
from types import SimpleNamespace
from unittest import mock

import numpy as np
from PIL import Image

import TumorTransformerLib as library
from TumorTransformerLib.jobs.planning import plan_reader_study
from TumorTransformerLib.reading.session import Session

from .helpers import write_rows

CATEGORIES = ["3", "4a", "4b", "4c", "5"]
READERS = ["R1", "R2", "R3", "R4", "R5"]
NODULE = {"x_min": 20, "y_min": 8, "x_max": 34, "y_max": 18}  # pixels, of 0.25 mm
NODULE_MM = [5.0, 2.0, -0.5, 8.5, 4.5, 0.5]


def cohort(count):
    """Every ID and file name gives the label away. The last seventh shares patients with the first."""
    return [
        {
            "case": f"secret_{CATEGORIES[number % 5]}_{number:02}",
            "patient": f"secret_patient_{number % (count - count // 7)}",
            "label": CATEGORIES[number % 5],
            "pathology": "malignant" if number % 5 + number // 5 % 3 > 2 else "benign",
            "pixel_mm": 0.25,
            **NODULE,
        }
        for number in range(count)
    ]


def picture_study(folder, rows):
    (folder / "source").mkdir(parents=True)
    for number, row in enumerate(rows):
        pixels = np.random.default_rng(number).integers(90, 160, (30, 48), np.uint8)
        pixels[8:19, 20:35] //= 4
        Image.fromarray(pixels).save(folder / "source" / f"{row['case']}.png")
    table = write_rows(folder / "source/cohort.csv", [row | {"image": f"{row['case']}.png"} for row in rows])
    return library.import_study(table, folder / "study").folder


def chance(*keys):
    return np.random.default_rng(zlib.crc32(repr(keys).encode()))


def near_label(case, *keys):
    """The label that the case's ID gives away, or a category beside it."""
    step = chance(case, *keys).choice([-1, 0, 0, 1])
    return CATEGORIES[np.clip(CATEGORIES.index(case.split("_")[1]) + step, 0, 4)]


def scripted_answer(reader, case, suggested=None):
    followed = suggested and chance(reader, case, "follows").random() < 0.6
    return suggested if followed else near_label(case, reader)


def planned(study, folder, suggest=lambda case: near_label(case, "model"), **design):
    """A reader study whose model is `suggest`."""

    def predict(model, study, out, cases, **_):
        rows = [
            {"case": case, "predicted": said, **{f"p_{c}": 0.6 if c == said else 0.1 for c in CATEGORIES}, **NODULE}
            for case in cases
            if (said := suggest(case))
        ]
        out.mkdir(exist_ok=True)
        write_rows(out / "predictions.csv", rows)
        (out / "prediction.json").write_text(json.dumps({"inputs": dict.fromkeys(cases, "stamp")}))

    design = {"readers": READERS, "reference": "pathology", "endpoint": "auc"} | design
    with (
        mock.patch("TumorTransformerLib.jobs.predicting.predict", predict),
        mock.patch("TumorTransformerLib.learning.saved.SavedModel.open", lambda _: SimpleNamespace(classes=CATEGORIES)),
    ):
        return plan_reader_study(study, "model", folder, **design)


def read(study, reader, most=10**6, pack=None, answer=scripted_answer):
    """Answer up to `most` cases, locking each pass at its end."""
    session = Session(pack or study.pack, reader)
    for _ in range(most):
        if session.state != "reading":
            break
        suggestion = session.suggestion
        session.choose(answer(reader, study.items[session.code].cases[0], suggestion and suggestion.category))
        if session.state == "complete":
            session.lock()
    return session
