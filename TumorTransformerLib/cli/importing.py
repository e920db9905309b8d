"""The commands that bring data into a study."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import TumorTransformerLib as library

from .console import print_problems, progress
from .options import StudyFolder, named_values

app = typer.Typer()

Confirm = Annotated[bool, Option("--confirm", help="DICOM: accept the sequence names in series.csv.")]


@app.command("import")
def import_study(
    source: Annotated[Path, Argument(help="Case folders, pictures, a DICOM tree, a cohort table or a public set.")],
    study: StudyFolder,
    labels: Annotated[Path | None, Option(metavar="TABLE", help="The label table for a folder of cases.")] = None,
    label: Annotated[str | None, Option(metavar="COLUMN", help="The column that holds the classes.")] = None,
    reference: Annotated[str | None, Option(metavar="SEQUENCE", help="The one that the others align to.")] = None,
    segment: Annotated[str | None, Option(metavar="NAME", help="The lesion's segment in each mask, or 'all'.")] = None,
    scaling: Annotated[
        list[str] | None,
        Option(metavar="SEQUENCE=RULE", help="tissue, adc, ct, a number, or another sequence."),
    ] = None,
    classes: Annotated[str | None, Option(metavar="A,B,C", help="Keep only these classes.")] = None,
    series: Annotated[
        Path | None, Option(metavar="STUDY", help="DICOM: name the series as this earlier study does.")
    ] = None,
    confirm: Confirm = False,
) -> None:
    """Make a study from scans and a table."""
    with progress() as listener:
        result = library.import_study(
            source,
            study,
            labels=labels,
            label=label,
            reference=reference,
            segment=segment,
            scaling=named_values(scaling),
            classes=classes.split(",") if classes else (),
            series=series,
            confirm=confirm,
            listener=listener,
        )
    _print_study(result, study)


@app.command()
def reimport(study: StudyFolder, confirm: Confirm = False) -> None:
    """Repeat a study's last import, to take in new cases and your answers."""
    from ..jobs.importing import import_again

    with progress() as listener:
        result = import_again(study, confirm=confirm, listener=listener)
    _print_study(result, study)


def _print_study(result: "library.Study", study: Path) -> None:
    from ..imaging.scaling import describe_rule
    from ..study.store import OVERVIEW

    print_problems(result.problems, study)
    counts = Counter(case.label or "unlabelled" for case in result.cases)
    print(f"Cases: {len(result.cases)} ({', '.join(f'{name}: {count}' for name, count in sorted(counts.items()))})")
    for name, rule in result.scaling.items():
        count = sum(name in case.scans for case in result.cases)
        print(f"  {name}: in {count}, scaled {describe_rule(rule)}{', the reference' * (name == result.reference)}")
    if not any(case.patient for case in result.cases):
        print("There is no `patient` column, so each case counts as its own patient.")
    _print_series(study)
    print(f"Overview: {study / OVERVIEW}")


@app.command()
def overview(study: StudyFolder) -> None:
    """Draw a study's overview page again, after editing its cohort table."""
    from ..jobs.importing import overview as draw

    with progress() as listener:
        page = draw(study, listener=listener)
    print(f"Overview: {page}")


@app.command()
def submission(
    predictions: Annotated[Path, Argument(help="The folder of a run or a prediction, or its predictions.csv.")],
    out: Annotated[Path, Argument(help="The JSON file to write.")],
    cases: Annotated[Path | None, Option(metavar="LIST", help="One of the challenge's lists of cases.")] = None,
) -> None:
    """Write the LLD-MMRI challenge's submission file."""
    from ..export.submission import write_submission

    print(f"Cases submitted: {write_submission(predictions, out, cases)}, in {out}")


def _print_series(study: Path) -> None:
    from ..study.dicom.decisions import SERIES, read_rules

    if proposed := [rule for rule in read_rules(study / SERIES) if rule.sequence and not rule.confirmed]:
        print(f"Proposed from DICOM. Correct {study / SERIES} if need be, then run `reimport --confirm`:")
        width = max(len(rule.sequence) for rule in proposed)
        for rule in proposed:
            print(f"  {rule.sequence:{width}}  {rule.series} (in {rule.exams})")
