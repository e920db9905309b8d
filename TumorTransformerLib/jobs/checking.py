"""Whether this Python can run the jobs. Loads with the standard library alone, so that it can say what is missing."""

import importlib.metadata
import platform
import re
import tomllib
import traceback
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path

DISTRIBUTION = "tumor-transformer"
_JOBS = ("importing", "viewing", "training", "classifying")
_MODULES = {"pillow": "PIL.Image", "pyjpegls": "jpeg_ls", "scikit-learn": "sklearn"}
_FOLDERS = re.compile(r"""(?<![\w:/.])(?:[A-Za-z]:)?(?:[\\/]+[^\\/'"\n:]+)+[\\/]+""")


@dataclass(frozen=True)
class Fault:
    package: str
    problem: str
    remedy: str


@dataclass(frozen=True)
class Health:
    faults: list[Fault]
    versions: dict[str, str] = field(default_factory=dict)
    """Of the needed packages that are installed."""
    summary: str = ""


def project() -> tuple[str, list[str]]:
    """This release's version and the packages that it needs. In Slicer, it is not installed by pip."""
    path = Path(__file__).parents[2] / "pyproject.toml"
    described = tomllib.loads(path.read_text("utf-8")).get("project", {}) if path.is_file() else {}
    if described.get("name") == DISTRIBUTION:
        return described["version"], described["dependencies"]
    installed = importlib.metadata.distribution(DISTRIBUTION)
    return installed.version, [line for line in installed.requires or () if "extra ==" not in line]


def check() -> Health:
    """Also loads the jobs, so that a worker is ready for its first."""
    try:
        from packaging.requirements import Requirement
    except ImportError:
        return Health([_missing("packaging")])
    requirements = [Requirement(line) for line in project()[1]]
    modules = {each.name: _MODULES.get(each.name, each.name.replace("-", "_")) for each in requirements}
    versions = {name: version for name in modules if (version := installed_version(name))}
    faults = {name: _missing(name) for name in modules if name not in versions}
    for each in requirements:
        if each.name in versions and not each.specifier.contains(versions[each.name], prereleases=True):
            problem = f"{each.name} is at {versions[each.name]}, and must be {each.specifier}."
            faults[each.name] = Fault(each.name, problem, f'Run: python -m pip install "{each}"')
    for name, module in [*modules.items(), *((DISTRIBUTION, f"{__package__}.{job}") for job in _JOBS)]:
        if name in faults or (faults and name == DISTRIBUTION):
            continue
        try:
            import_module(module)
        except Exception as error:  # a broken package may raise anything as it loads
            culprit = _culprit(error, modules) or name
            faults.setdefault(culprit, _broken(culprit, error))
    if faults:
        return Health(list(faults.values()), versions)
    from ..learning.devices import choose_compute

    remarks: list[object] = []
    compute = choose_compute("auto", "auto", remarks.append)
    found = f"Python {platform.python_version()} and PyTorch {versions['torch']}, on {compute}."
    return Health([], versions, " ".join([found, *map(str, remarks)]))


def installed_version(name: str) -> str | None:
    try:
        return importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        return None


def without_folders(text: str) -> str:
    """Folders' names may be a user's or a patient's, and a diagnosis is made to be passed on."""
    return _FOLDERS.sub(".../", text)


def _culprit(error: Exception, modules: dict[str, str]) -> str | None:
    """The innermost needed package that was loading, since one that is broken fails all that import it."""
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__) if frame.f_code.co_name == "<module>")
    loading = [frame.f_globals.get("__name__", "") for frame in frames]
    if isinstance(error, ImportError):
        loading.append(error.name or "")
    owners = {module.partition(".")[0]: name for name, module in modules.items()}
    return next(filter(None, (owners.get(module.partition(".")[0]) for module in reversed(loading))), None)


def _with_partner(name: str) -> str:
    """These two are built for each other."""
    return "torch torchvision" if name in ("torch", "torchvision") else name


def _missing(name: str) -> Fault:
    return Fault(name, f"{name} is not installed.", f"Run: python -m pip install {_with_partner(name)}")


def _broken(name: str, error: Exception) -> Fault:
    reason = without_folders(str(error).strip().partition("\n")[0]) or type(error).__name__
    packages = _with_partner(name)
    remedy = f"Run: python -m pip uninstall {packages}, then: python -m pip install {packages}"
    if name == DISTRIBUTION:  # which is not on PyPI
        remedy = "Install it again, from where you got it."
    return Fault(name, f"{name} cannot be loaded ({reason}).", remedy)
