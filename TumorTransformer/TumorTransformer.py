"""The 3D Slicer module. Slicer loads this file at every start, so it imports the panels only once it is opened."""

import sys
from pathlib import Path
from typing import Any

import slicer
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleLogic,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)

# Installed, the library lies beside this file. In a checkout it is one level up.
_CHECKOUT = Path(__file__).resolve().parent.parent
if (_CHECKOUT / "TumorTransformerLib").is_dir() and str(_CHECKOUT) not in sys.path:
    sys.path.append(str(_CHECKOUT))


class TumorTransformer(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        ScriptedLoadableModule.__init__(self, parent)
        parent.title = "TumorTransformer"
        parent.categories = ["Quantification"]
        parent.dependencies = ["Colors", "Markups", "Segmentations", "Volumes"]
        parent.contributors = ["The TumorTransformer developers"]
        parent.helpText = (
            "From scans and a spreadsheet to a cross-validated lesion classifier, its maps and reader studies. "
            "Work through the tabs from left to right, or begin with <b>Sample data</b>. "
            "Page Down and Page Up step through the cases. <b>For research only, not for diagnosis.</b>"
        )
        parent.acknowledgementText = "Built on the published methods RadioFormer, PG3D-ViT and BI-RADS-US."


class TumorTransformerLogic(ScriptedLoadableModuleLogic):
    """`session` is the open study with its workers, for scripts as for the panels."""

    def __init__(self, owner: Any = None) -> None:
        from TumorTransformerPanels.session import Session

        ScriptedLoadableModuleLogic.__init__(self)
        self.session = Session(owner or slicer.app)


class TumorTransformerWidget(ScriptedLoadableModuleWidget):
    def setup(self) -> None:
        from TumorTransformerPanels.window import Window

        ScriptedLoadableModuleWidget.setup(self)
        self.logic = TumorTransformerLogic(self.parent)
        self.window = Window(self.logic.session)
        self.layout.addWidget(self.window.widget)
        self.layout.addStretch(1)

    def enter(self) -> None:
        self.window.enter()

    def exit(self) -> None:
        self.window.exit()

    def cleanup(self) -> None:
        self.window.close()


class TumorTransformerTest(ScriptedLoadableModuleTest):
    def test_theWholeJobThroughThePanels(self) -> None:
        from TumorTransformerPanels import desktop, selfTest

        selfTest.run(desktop.openModule("TumorTransformer").window, self)
