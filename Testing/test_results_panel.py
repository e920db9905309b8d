import shutil

import TumorTransformerLib as library

from .helpers import write_case, write_rows
from .host import open_desk


def test_results_are_audited_tested_and_compared_in_the_panel(small_run, small_study, tmp_path):
    for name in ("1 first", "2 <b>second"):
        shutil.copytree(small_run.folder, small_study / "runs" / name)
    rows = [{"case": f"new{number}", "label": ("dim", "bright")[number % 2]} for number in range(2)]
    for number, row in enumerate(rows):
        write_case(tmp_path / "outside" / row["case"], 40 + number, ("T1", "T2"), lesion=1.5 + number)
    write_rows(tmp_path / "outside/labels.csv", rows)
    outside = library.import_study(tmp_path / "outside", tmp_path / "other site").folder

    with open_desk(tmp_path) as desk:
        desk.open_study(small_study)
        panel = desk.window.open("Results")
        assert panel.result.currentText == "Run 2 <b>second" and panel.verdict.text == small_run.verdict
        desk.click(panel.audit)
        desk.settle()
        assert "Class 'dim' has 4 patients for 5 folds" in panel.findings.text

        desk.click(panel.compare)
        desk.settle()
        assert "Not clearly different: '1 first', by 0.00" in panel.verdict.text and not panel.evaluate.enabled

        panel.result.currentText = "Run 1 first"
        desk.click(panel.evaluate)
        assert "No outside study" in desk.session.message.text
        panel.outside.edit.text = str(outside)
        desk.click(panel.evaluate)
        desk.settle()
        desk.click(panel.report)
        assert panel.result.currentText == "Outside test run 1 first on other site (1)"
        assert "2 cases of 2 patients that the model never learned from" in desk.opened[-1].read_text("utf-8")
