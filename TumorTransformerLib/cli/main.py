"""Each command is a thin shell on the library function of the same name."""

import sys
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import TumorTransformerLib as library

from ..errors import InputError, listing
from . import evaluating, importing, installing, reading, training
from .console import print_problems, print_run, progress
from .options import Device, Model, Precision, Recipe, StudyFolder

DOUBTFUL_STATUS = 3

app = typer.Typer(
    help="From multi-sequence scans and a spreadsheet to a cross-validated lesion classifier. For research only.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

app.add_typer(importing.app)
app.add_typer(training.app)
app.add_typer(evaluating.app)
app.add_typer(reading.app)
app.add_typer(installing.app)


@app.command()
def demo(
    out: Annotated[Path, Option(help="Where to put everything.")] = Path("tumor-transformer-demo"),
    device: Device = "auto",
) -> None:
    """Run the whole job on a synthetic, misaligned cohort."""
    with progress() as listener:
        result = library.demo(out, device=device, listener=listener)
    print_run(result.run)
    print(f"Picture: {result.picture}")
    print(f"The map peaks on the planted nodule in {result.peaks_on_nodule} of {len(result.peak_errors_mm)} cases.")
    print("These cases are synthetic: the figures say nothing about real lesions.")


@app.command()
def prepare(study: StudyFolder, model: Model = "radioformer", recipe: Recipe = "auto") -> None:
    """Align the sequences and crop the lesions. `train` and `predict` do this when needed."""
    with progress() as listener:
        result = library.prepare(study, model=model, recipe=recipe, listener=listener)
    print_problems(result.problems, study)
    pairs = Counter(pair["status"] for case in result.cases for pair in case.findings.alignments)
    print(f"Cases prepared: {len(result.cases)}, in {result.folder}")
    if pairs:
        print(f"Pairs: {', '.join(f'{n} {status}' for status, n in pairs.items())}; see {study / 'registration.csv'}")


@app.command()
def review(
    study: StudyFolder,
    case: str,
    sequence: str,
    decision: Annotated[str, Argument(help="accept, reject, reset, or an ITK transform file to use instead.")],
) -> None:
    """Accept, reject, reset or correct one sequence's alignment."""
    path = library.review(study, case, sequence, decision)
    outcomes = {"reset": "It will be aligned afresh.", "reject": "It counts as missing from now on."}
    print(outcomes.get(decision, f"{path} is now yours, and will not be replaced."))


@app.command()
def predict(
    model: Annotated[Path, Argument(help="The model folder of a run.")],
    study: StudyFolder,
    out: Annotated[Path, Argument(help="Where to put the predictions.")],
    maps: Annotated[bool, Option("--maps", help="Also write evidence and attention maps, and a picture.")] = False,
    dicom: Annotated[bool, Option("--dicom", help="Also write DICOM objects in each case's source study.")] = False,
    cases: Annotated[list[str] | None, Option("--case", metavar="ID", help="Only this case; may be repeated.")] = None,
    device: Device = "auto",
    precision: Precision = "auto",
) -> None:
    """Classify a study's cases with a saved model."""
    with progress() as listener:
        result = library.predict(
            model,
            study,
            out,
            cases=cases,
            maps=maps,
            dicom=dicom,
            device=device,
            precision=precision,
            listener=listener,
        )
    print_problems(result.problems, out)
    print(f"Cases predicted: {len(result.cases)}, in {out / 'predictions.csv'}")
    if seen := sum(case.scored_by != "all folds" for case in result.cases):
        print(f"Of these, {seen} are the model's training patients, each scored by the fold that held it out.")
    if others := sum(case.seen and case.scored_by == "all folds" for case in result.cases):
        print(f"The model has learned from {others} others in some way. Keep them out of external figures.")
    if undecided := sum(len(case.prediction_set) > 1 for case in result.cases):
        print(f"For {undecided} the model cannot decide: see the column prediction_set.")
    if unlike := [case.case for case in result.cases if case.unlike_training]:
        print(f"Unlike the training cases, so not to be relied on: {listing(unlike)}")


@app.command()
def register(
    fixed: Path,
    moving: Path,
    out: Annotated[Path, Argument(help="The ITK transform to write, such as OUT.tfm.")],
    lesion: Annotated[Path | None, Option(metavar="MASK", help="Align at this mask of the fixed scan.")] = None,
) -> None:
    """Align one scan rigidly to another."""
    result = library.register(fixed, moving, lesion)
    result.save(out)
    if result.doubtful:
        print(f"Doubtful: no trustworthy match (score {result.score:.2f}). {out} holds no movement; align by hand.")
        raise typer.Exit(DOUBTFUL_STATUS)
    movement = f"{result.shift_mm:.1f} mm and {result.turn_degrees:.1f} degrees"
    print(f"{result.status.capitalize()}: {movement}, score {result.score:.2f}. Written to {out}")


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        # A Windows log file's code page may lack a case's name.
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="tumor-transformer")
    except InputError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(f"Error: {error}. Check the path, its permissions and the free space, then repeat the command.")
