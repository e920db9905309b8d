"""The extension as CMake lays it out, its self-test, and the host's own strictness."""

import ast
import json
import shutil
import subprocess

import pytest

from .helpers import ROOT, python
from .host import open_desk

# Stands in for Slicer's macros: like them, it copies just the listed files, at their relative paths.
SLICER_CONFIG = """
set(Slicer_USE_FILE ${CMAKE_CURRENT_LIST_DIR}/empty.cmake)
set(Slicer_EXTENSION_GENERATE_CONFIG ${Slicer_USE_FILE})
set(Slicer_EXTENSION_CPACK ${Slicer_USE_FILE})
function(slicerMacroBuildScriptedModule)
  cmake_parse_arguments(MY "WITH_GENERIC_TESTS" "NAME" "SCRIPTS;RESOURCES" ${ARGN})
  foreach(path ${MY_SCRIPTS} ${MY_RESOURCES})
    configure_file(${path} ${CMAKE_BINARY_DIR}/modules/${path} COPYONLY)
  endforeach()
  file(WRITE ${CMAKE_BINARY_DIR}/homepage.txt ${EXTENSION_HOMEPAGE})
endfunction()
"""


def test_the_self_test_passes_in_the_built_extension_with_only_slicers_packages(tmp_path):
    open_desk(tmp_path)
    if not shutil.which("cmake"):
        pytest.skip("needs CMake")
    (tmp_path / "SlicerConfig.cmake").write_text(SLICER_CONFIG)
    (tmp_path / "empty.cmake").touch()
    subprocess.run(["cmake", "-S", ROOT, "-B", tmp_path / "build", f"-DSlicer_DIR={tmp_path}"], check=True)
    modules = tmp_path / "build/modules"
    for home, folder in ((ROOT, "TumorTransformerLib"), (ROOT / "TumorTransformer", "TumorTransformerPanels")):
        needed = [path for path in (home / folder).rglob("*.*") if path.suffix not in (".pyc", ".typed")]
        assert all((modules / path.relative_to(home)).is_file() for path in needed)
    assert [path.name for path in modules.glob("*.py")] == ["TumorTransformer.py"]
    entry = json.loads((ROOT / "TumorTransformer.json").read_text())
    assert entry["scm_url"] == f"{(tmp_path / 'build/homepage.txt').read_text()}.git"

    done = python("-m", "Testing.host", modules / "TumorTransformer.py")
    assert "The self-test passed." in done.stdout, done.stderr


def test_only_the_adapters_reach_the_desktop_application():
    for path in (ROOT / "TumorTransformer/TumorTransformerPanels").glob("*.py"):
        used = {
            ast.unparse(node)
            for node in ast.walk(ast.parse(path.read_text("utf-8")))
            if isinstance(node, ast.Attribute)
        }
        desktop_only = {name for name in used if name.startswith(("slicer.app.", "slicer.modules", "slicer.dicom"))}
        assert path.name.startswith("desktop") or desktop_only <= {"slicer.app.processEvents"}, path


def test_the_host_refuses_what_slicer_would(tmp_path):
    open_desk(tmp_path)
    import ctk
    import qt
    import slicer

    for error, habit in [
        (TypeError, lambda: qt.QLineEdit().text()),
        (TypeError, lambda: qt.QLabel(text="x")),
        (ValueError, lambda: qt.QPushButton().connect("clickd()", print)),
        (ValueError, lambda: qt.QComboBox().addItem("x", userData=1)),
        (AttributeError, lambda: setattr(qt.QPushButton(), "caseId", 3)),
        (AttributeError, lambda: setattr(qt.QTimer(), "singleShot", True)),
        (AttributeError, lambda: qt.QFormLayout().setRowVisible),
        (AttributeError, lambda: ctk.ctkCollapsibleButton().setCollapsed),
        (AttributeError, lambda: slicer.app.settings_file),
        (AttributeError, lambda: slicer.util.LazyImport),
        (AttributeError, lambda: slicer.arrayFromVolume),
    ]:
        with pytest.raises(error):
            habit()
    seen, button = [], qt.QPushButton()
    button.clicked.connect(lambda case="mine": seen.append(case))
    button.click()
    assert seen == [False]
    with pytest.raises(ZeroDivisionError), open_desk(tmp_path):
        button.connect("clicked()", lambda: 1 / 0)
        button.click()
