"""Each command is a thin shell on the library function of the same name."""

import sys
from collections import Counter
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

import TumorTransformerLib as library

from ..errors import InputError
from .console import print_problems, print_run, progress

DOUBTFUL_STATUS = 3

app = typer.Typer(
    help="From multi-sequence scans and a spreadsheet to a cross-validated lesion classifier. For research only.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

StudyFolder = Annotated[Path, Argument(help="The study folder.")]
Model = Annotated[Literal["radioformer"], Option(help="The method.")]
Recipe = Annotated[
    Literal["auto", "quick", "full", "paper"],
    Option(help="quick: minutes on a laptop. full: for a GPU. paper: as published. auto: by the hardware."),
]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")]
Precision = Annotated[Literal["auto", "fp32", "bf16"], Option(help="auto takes bf16 where it is faster.")]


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


@app.command("import")
def import_study(
    source: Annotated[Path, Argument(help="A folder with a folder per case, or a cohort table.")],
    study: StudyFolder,
    labels: Annotated[Path | None, Option(metavar="TABLE", help="The label table for a folder of cases.")] = None,
    label: Annotated[str | None, Option(metavar="COLUMN", help="The column that holds the classes.")] = None,
    reference: Annotated[str | None, Option(metavar="SEQUENCE", help="The one that the others align to.")] = None,
    segment: Annotated[str | None, Option(metavar="NAME", help="The lesion's segment in each mask, or 'all'.")] = None,
    scaling: Annotated[
        list[str] | None,
        Option(metavar="SEQUENCE=RULE", help="tissue, adc, ct, a number, or another sequence."),
    ] = None,
) -> None:
    """Make a study from scans and a table."""
    from ..imaging.scaling import describe_rule

    with progress() as listener:
        result = library.import_study(
            source,
            study,
            labels=labels,
            label=label,
            reference=reference,
            segment=segment,
            scaling=_pairs(scaling),
            listener=listener,
        )
    print_problems(result.problems, study)
    classes = Counter(case.label or "unlabelled" for case in result.cases)
    print(f"Cases: {len(result.cases)} ({', '.join(f'{name}: {count}' for name, count in sorted(classes.items()))})")
    for name, rule in result.scaling.items():
        count = sum(name in case.scans for case in result.cases)
        print(f"  {name}: in {count}, scaled {describe_rule(rule)}{', the reference' * (name == result.reference)}")
    if not any(case.patient for case in result.cases):
        print("There is no `patient` column, so each case counts as its own patient.")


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
    decision: Annotated[str, Argument(help="accept, reset, or an ITK transform file to use instead.")],
) -> None:
    """Accept, reset or correct one sequence's alignment."""
    choice: Literal["accept", "reset"] | Path
    choice = "accept" if decision == "accept" else "reset" if decision == "reset" else Path(decision)
    path = library.review(study, case, sequence, choice)
    print("It will be aligned afresh." if choice == "reset" else f"{path} is now yours, and will not be replaced.")


@app.command()
def train(
    study: Annotated[Path, Argument(help="The study folder, or a folder of prepared crops.")],
    run: Annotated[Path, Argument(help="A new folder, or an unfinished run to resume.")],
    model: Model = "radioformer",
    recipe: Recipe = "auto",
    folds: int = 5,
    seed: int = 0,
    device: Device = "auto",
    precision: Precision = "auto",
    settings: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="Change the recipe, as in order=NCH.")
    ] = None,
) -> None:
    """Cross-validate a model, and write its report."""
    with progress() as listener:
        result = library.train(
            study,
            run,
            model=model,
            recipe=recipe,
            folds=folds,
            seed=seed,
            device=device,
            precision=precision,
            settings=_pairs(settings),
            listener=listener,
        )
    print_run(result)


@app.command()
def predict(
    model: Annotated[Path, Argument(help="The model folder of a run.")],
    study: StudyFolder,
    out: Annotated[Path, Argument(help="Where to put the predictions.")],
    maps: Annotated[bool, Option("--maps", help="Also write evidence and attention maps, and a picture.")] = False,
    device: Device = "auto",
    precision: Precision = "auto",
) -> None:
    """Classify a study's cases with a saved model."""
    with progress() as listener:
        result = library.predict(model, study, out, maps=maps, device=device, precision=precision, listener=listener)
    print_problems(result.problems, out)
    print(f"Cases predicted: {len(result.cases)}, in {out / 'predictions.csv'}")
    if seen := sum(case.scored_by != "all folds" for case in result.cases):
        print(f"Of these, {seen} are the model's training patients, each scored by the fold that held it out.")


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


def _pairs(texts: list[str] | None) -> dict[str, str]:
    if bad := [text for text in texts or () if "=" not in text]:
        raise InputError(f"'{bad[0]}' has no value.", "Write it as NAME=VALUE.")
    return {name.strip(): value.strip() for name, _, value in (text.partition("=") for text in texts or ())}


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
