"""The panels on the test host: opening a case, classifying it again, and a worklist of 5,000."""

import statistics
from pathlib import Path

import TumorTransformerLib as library
from Testing.helpers import real, rows_of, write_rows
from Testing.host.desk import Desk
from TumorTransformerLib.jobs.phantoms import write_phantoms

from .results import Race, Result, Target, duration, table
from .timing import medians, seconds

SCANS = {"ProstateX-0000": ("T2", "ADC"), "ReMIND-022": ("T1c", "T2")}
TURNS = 9


def time_case(desk: Desk, home: Path, patient: str, model: Path) -> tuple[Race, Target]:
    import slicer

    from TumorTransformerPanels.selfTest import renderedPixels

    files = {
        "T1": real(patient, SCANS[patient][0]),
        "T2": real(patient, SCANS[patient][1]),
        "mask": real(patient, "mask"),
    }
    rows = [{"case": f"copy {number}", **files} for number in range(TURNS + 1)]
    study = library.import_study(write_rows(home / f"{patient}.csv", rows), home / patient).folder
    desk.open_study(study)

    def next_case() -> None:
        desk.press("PgDown")
        assert desk.session.view
        [renderedPixels(view) for view in desk.views]

    def plain_load() -> None:
        nodes.extend(desk.load_volume(path, name) for name, path in files.items())
        for view, node in zip(desk.views, nodes, strict=False):
            view.GetSliceCompositeNode().SetBackgroundVolumeID(node.GetID())
            renderedPixels(view)

    pairs = []
    for _ in range(TURNS):
        nodes: list[object] = []
        desk.settle()
        ours = seconds(next_case)
        desk.settle()
        pairs.append((ours, seconds(plain_load)))
        for node in nodes:
            slicer.mrmlScene.RemoveNode(node)
    own, plain = map(statistics.median, zip(*pairs, strict=True))
    race = Race(f"The next case in the panel, read ahead: {patient}", own, "Slicer's own load", plain, 3)

    desk.session.predictions.choose(model)
    predict, loaded = desk.window.open("Predict"), library.load_model(model)

    def classify() -> None:
        desk.click(predict.classify)
        desk.wait(lambda: desk.session.predictions.maps)
        [renderedPixels(view) for view in desk.views]

    def call() -> None:
        library.predict(loaded, study, home / "out", cases=[desk.session.caseId], maps=True)

    desk.wait(lambda: desk.session.predictions.maps)
    call()
    times = medians({"panel": classify, "library": call}, TURNS)
    what = f"Classifying {patient} again with maps: the panel's {duration(times['panel'])}, over the library's time"
    return race, Target(what, times["panel"] / times["library"], most=1.2)


def time_worklist(desk: Desk, study: Path, count: int) -> list[str]:
    row = rows_of(study / "cohort.csv")[0]
    write_rows(study / "cohort.csv", [row | {"case": f"case {number}"} for number in range(count)])
    desk.session.closeStudy()
    cases, times = desk.window.open("Cases"), {}
    times["open"] = seconds(lambda: desk.session.openStudy(study))
    desk.settle()
    times["next case"] = seconds(lambda: desk.press("PgDown"))
    times["sort"] = seconds(lambda: cases.worklist.sortBy(0))
    times["edit a label"] = seconds(lambda: desk.session.edit(desk.session.caseId, {"label": "other"}))
    return [f"{count:,} cases", *map(duration, times.values())]


def measure(work: Path, seed: int) -> Result:
    write_phantoms(work / "scans", 10, seed)
    study = library.import_study(work / "scans", work / "study").folder
    model = library.train(study, work / "run", recipe="quick", settings={"epochs": 1}).model
    with Desk(work) as desk:
        races, targets = zip(*(time_case(desk, work, patient, model) for patient in SCANS), strict=True)
        rows = [time_worklist(desk, study, count) for count in (500, 5000)]
    return Result(table(["Worklist", "Open", "Next case", "Sort", "Edit a label"], rows), [*targets], [*races])
