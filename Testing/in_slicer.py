"""In desktop Slicer: click Install what is missing, then run the self-test. It changes that Slicer's packages.

Slicer --no-splash --testing --additional-module-path TumorTransformer --python-script Testing/in_slicer.py
"""

import time

import slicer

from TumorTransformer import TumorTransformerTest
from TumorTransformerPanels import desktop

setup = desktop.openModule("TumorTransformer").window.open("Setup")
setup.install.click()
while not setup.install.enabled:
    slicer.app.processEvents()
    time.sleep(0.05)
print(setup.log.toPlainText())
TumorTransformerTest().runTest()
print("The self-test passed.")
