"""Install the last commit into a new environment, outside the checkout, and run `doctor` and `demo` there.

python Testing/installs.py [--versions newest|slicer|lowest] [--source wheel git]

It tests the Python that runs it, and needs git, the internet and about 7 GB, which it frees again.
"""

import argparse
import json
import platform
import subprocess
import sys
import tomllib
import venv
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parent.parent
# The planted class is plain to see, so a sound installation is far above this.
LEAST_AUC = 0.85


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, check=False, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(f"{done.stdout}Failed: {' '.join(map(str, command))}")
    return done.stdout


def constraints(versions, clone):
    if versions == "slicer":
        return (ROOT / "Testing/slicer-constraints.txt").read_text("utf-8")
    needed = tomllib.loads((clone / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
    return "\n".join(needed).replace(">=", "==") if versions == "lowest" else ""


def build_wheel(python, clone):
    """`build` makes it from the source archive, so that is tested too."""
    run(python, "-m", "pip", "install", "--quiet", "build", cwd=clone)
    run(python, "-m", "build", "--quiet", cwd=clone)
    run(python, "-m", "pip", "uninstall", "--yes", "build", cwd=clone)  # it needs a newer packaging than we do
    (wheel,) = (clone / "dist").glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    if differing := packed ^ set(run("git", "ls-files", "TumorTransformerLib", cwd=clone).split()):
        sys.exit(f"The wheel and the library differ in {', '.join(sorted(differing))}.")
    return wheel


def try_out(programs, folder):
    folder.mkdir()
    run(programs / "python", "-m", "pip", "check", cwd=folder)
    for command in ("doctor", "demo"):
        subprocess.run([programs / "tumor-transformer", command], cwd=folder, check=True)
    auc = json.loads((folder / "tumor-transformer-demo/run/metrics.json").read_bytes())["auc"]["value"]
    if auc < LEAST_AUC:
        sys.exit(f"The demo's AUC is only {auc:.2f}.")
    return auc


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--versions", choices=("newest", "slicer", "lowest"), default="newest")
    parser.add_argument("--source", nargs="+", choices=("wheel", "git"), default=("wheel", "git"))
    options = parser.parse_args()
    with TemporaryDirectory() as name:
        home = Path(name)
        programs, clone = home / "venv" / ("Scripts" if sys.platform == "win32" else "bin"), home / "clone"
        commit = run("git", "rev-parse", "HEAD", cwd=ROOT).strip()
        run("git", "clone", "--quiet", ROOT, clone, cwd=home)
        run("git", "checkout", "--quiet", commit, cwd=clone)
        (home / "constraints.txt").write_text(constraints(options.versions, clone), "utf-8")
        venv.create(home / "venv", with_pip=True)
        pip = programs / "python", "-m", "pip", "--quiet"
        for source in options.source:
            target = build_wheel(programs / "python", clone) if source == "wheel" else f"git+{ROOT.as_uri()}@{commit}"
            run(*pip, "install", "--no-compile", "--constraint", "constraints.txt", target, cwd=home)
            auc = try_out(programs, home / source)
            what = f"{source} of {commit[:7]}, Python {platform.python_version()}, {options.versions} versions"
            print(f"Passed: {what}; the synthetic demo's AUC is {auc:.2f}.", flush=True)
            run(*pip, "uninstall", "--yes", "tumor-transformer", cwd=home)


if __name__ == "__main__":
    main()
