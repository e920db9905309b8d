"""The panels on the test host: opening a case, classifying it again, and a worklist of 5,000.

python -m benchmarks.panels
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import TumorTransformerLib as library
from Testing.helpers import real, rows_of, write_rows
from Testing.host.desk import Desk
from TumorTransformerLib.jobs.phantoms import write_phantoms

SCANS = {"ProstateX-0000": ("T2", "ADC"), "ReMIND-022": ("T1c", "T2")}
TURNS = 9


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def compare(title: str, theirs: str, pairs: list[tuple[float, float]]) -> None:
    ours, other = (statistics.median(each) for each in zip(*pairs, strict=True))
    print(f"{title}: panel {1000 * ours:.0f} ms, {theirs} {1000 * other:.0f} ms; ratio {other / ours:.2f}", flush=True)


def time_case(desk: Desk, home: Path, patient: str, model: Path) -> None:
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
    compare(f"{patient}, next case", "plain load", pairs)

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
    compare(f"{patient}, classified again", "library", [(seconds(classify), seconds(call)) for _ in range(TURNS)])


def time_worklist(desk: Desk, study: Path, count: int) -> None:
    row = rows_of(study / "cohort.csv")[0]
    write_rows(study / "cohort.csv", [row | {"case": f"case {number}"} for number in range(count)])
    desk.session.closeStudy()
    cases, times = desk.window.open("Cases"), {}
    times["open"] = seconds(lambda: desk.session.openStudy(study))
    desk.settle()
    times["next case"] = seconds(lambda: desk.press("PgDown"))
    times["sort"] = seconds(lambda: cases.worklist.sortBy(0))
    times["edit a label"] = seconds(lambda: desk.session.edit(desk.session.caseId, {"label": "other"}))
    print(f"{count} cases: " + ", ".join(f"{name} {1000 * value:.0f} ms" for name, value in times.items()))


def main(home: Path) -> None:
    write_phantoms(home / "scans", 10)
    study = library.import_study(home / "scans", home / "study").folder
    model = library.train(study, home / "run", recipe="quick", settings={"epochs": 1}).model
    with Desk(home) as desk:
        for patient in SCANS:
            time_case(desk, home, patient, model)
        for count in (500, 5000):
            time_worklist(desk, study, count)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(main(Path(folder)))
