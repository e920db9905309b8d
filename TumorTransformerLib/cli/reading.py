"""The commands for annotation, reader studies and agreement."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from .console import print_problems, progress
from .options import Device, StudyFolder

if TYPE_CHECKING:
    from ..reading.rounds import Round

app = typer.Typer()
rounds = typer.Typer(
    help="Annotation with a referee, and reader studies. Readers work in Slicer.", no_args_is_help=True
)
app.add_typer(rounds, name="reading")

RoundFolder = Annotated[Path, Argument(metavar="ROUND", help="The folder of an annotation or a reader study.")]
Readers = Annotated[str, Option(metavar="A,B,C", help="The readers' names.")]
BlankText = Annotated[bool, Option(help="Black out what lies beside the scan in pictures, such as a patient's name.")]
Ordered = Annotated[
    bool | None,
    Option("--ordered/--unordered", help="Whether the categories run from low to high. Numbers and BI-RADS do."),
]


@app.command()
def agreement(
    ratings: Annotated[Path, Argument(help="A table with a row per case, its ID first, and a column per reader.")],
    order: Annotated[str | None, Option(metavar="A,B,C", help="The categories from low to high.")] = None,
    readers: Annotated[str | None, Option(metavar="A,B,C", help="The readers' columns, if not all.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON, in full precision.")] = False,
) -> None:
    """Fleiss's kappa, and Cohen's plain and weighted kappas, for a table of ratings."""
    from ..reading.ratings import agreement

    found = agreement(ratings, order=_names(order), readers=_names(readers))
    if as_json:
        print(json.dumps(found.to_json(), indent=1, allow_nan=False))
        return
    print(f"Categories: {(' < ' if found.ordered else ', ').join(found.categories)}")
    print(f"Ratings: {', '.join(f'{reader} {count}' for reader, count in found.ratings.items())}")
    print(f"Fleiss's kappa on {found.cases} cases: {found.fleiss_kappa}\n")
    columns = ["kappa", "linear", "quadratic"][: 3 if found.ordered else 1]
    width = 2 + max(len(", ".join(pair.readers)) for pair in found.pairs)
    print(f"{'':{width}}{'cases':7}" + "".join(f"{column:24}" for column in columns).rstrip())
    for pair in found.pairs:
        cells = "".join(f"{getattr(pair, column)!s:24}" for column in columns)
        print(f"{', '.join(pair.readers):{width}}{pair.cases:<7}{cells}".rstrip())
    print("\nIn brackets are 95% intervals over cases." + " Weighted kappas need --order." * (not found.ordered))


@rounds.command()
def annotate(
    study: StudyFolder,
    folder: RoundFolder,
    readers: Readers,
    categories: Annotated[str, Option(metavar="A,B,C", help="What readers choose from.")] = "3,4a,4b,4c,5",
    ordered: Ordered = None,
    majority: Annotated[int | None, Option(help="Votes that settle a case. By default four fifths.")] = None,
    boxes: Annotated[bool, Option(help="Whether readers draw a box.")] = True,
    blank_text: BlankText = True,
    seed: Annotated[int, Option(min=0)] = 0,
) -> None:
    """Set up a blinded annotation of every case."""
    from ..jobs.planning import plan_annotation

    with progress() as listener:
        planned = plan_annotation(
            study,
            folder,
            readers=_names(readers),
            categories=_names(categories),
            ordered=ordered,
            majority=majority,
            boxes=boxes,
            blank_text=blank_text,
            seed=seed,
            listener=listener,
        )
    _print_round(planned)


@rounds.command("study")
def reader_study(
    study: StudyFolder,
    model: Annotated[Path, Argument(help="The model folder of a run.")],
    folder: RoundFolder,
    readers: Readers,
    reference: Annotated[
        Literal["pathology", "follow-up", "pathology or follow-up", "panel"],
        Option(help="Where the truth comes from."),
    ],
    endpoint: Annotated[
        Literal["auc", "sensitivity", "specificity", "accuracy", "kappa"], Option(help="The one planned comparison.")
    ],
    per_category: Annotated[int | None, Option(help="Lesions to draw of each category. By default all.")] = None,
    categories: Annotated[str | None, Option(metavar="A,B,C", help="By default the model's.")] = None,
    ordered: Ordered = None,
    positive: Annotated[str | None, Option(metavar="A,B", help="Positive calls. For BI-RADS, 4a and up.")] = None,
    schedule: Literal["sequential", "crossover"] = "sequential",
    washout_days: Annotated[float | None, Option(help="By default 28 for a crossover, else none.")] = None,
    reference_readers: Annotated[str | None, Option(metavar="A,B", help="Who helped to make the reference.")] = None,
    maps: Annotated[bool, Option("--maps", help="Show the model's map with its suggestion.")] = False,
    blank_text: BlankText = True,
    seed: Annotated[int, Option(min=0)] = 0,
    device: Device = "auto",
) -> None:
    """Set up a study of whether a model helps readers."""
    from ..jobs.planning import plan_reader_study

    with progress() as listener:
        planned = plan_reader_study(
            study,
            model,
            folder,
            readers=_names(readers),
            reference=reference,
            endpoint=endpoint,
            per_category=per_category,
            categories=_names(categories),
            ordered=ordered,
            positive=_names(positive),
            schedule=schedule,
            washout_days=washout_days,
            reference_readers=_names(reference_readers),
            maps=maps,
            blank_text=blank_text,
            seed=seed,
            device=device,
            listener=listener,
        )
    _print_round(planned)


@rounds.command()
def status(folder: RoundFolder) -> None:
    """Count each reader's answers, without showing any result."""
    from ..reading.answers import progress_of
    from ..reading.pack import Pack

    for each in progress_of(Pack.open(folder)):
        print(each)


@rounds.command()
def merge(
    folder: RoundFolder, packs: Annotated[list[Path], Argument(help="Copies of the pack that readers gave back.")]
) -> None:
    """Bring in the answers of readers who worked apart."""
    from ..jobs.collecting import merge_answers

    merged = merge_answers(folder, packs)
    for conflict in merged.conflicts:
        print(conflict, file=sys.stderr)
    print(f"Answers brought in: {merged.answers}. Conflicts: {len(merged.conflicts)}.")


@rounds.command()
def report(folder: RoundFolder) -> None:
    """Write the report, its tables and figures, and the iMRMC file."""
    from ..jobs.collecting import reading_report

    written = reading_report(folder)
    print("\n".join([written.verdict, *written.cautions, f"Report: {written.page}"]))


@rounds.command()
def agreed(
    folder: RoundFolder,
    out: Annotated[Path, Argument(help="A new study folder.")],
    study: Annotated[Path | None, Option(help="The annotated study, if it has moved.")] = None,
    keep_masks: Annotated[bool, Option("--keep-masks", help="Keep the study's masks instead of the boxes.")] = False,
) -> None:
    """Make a study of the agreed labels and boxes, ready for `train`."""
    from ..jobs.collecting import agreed_study

    with progress() as listener:
        result = agreed_study(folder, out, study=study, keep_masks=keep_masks, listener=listener)
    print_problems(result.problems, out)
    print(f"Agreed cases: {len(result.cases)}, in {out}")


def _names(text: str | None) -> list[str]:
    return [name.strip() for name in text.split(",")] if text else []


def _print_round(planned: "Round") -> None:
    print_problems(planned.problems, planned.folder)
    print(f"Cases to read: {len(planned.items)}. Categories: {', '.join(planned.pack.categories)}.")
    print(f"Give readers {planned.pack.folder} and nothing else: the folder around it holds the key.")
