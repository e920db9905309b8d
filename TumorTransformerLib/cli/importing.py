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
    classes: Annotated[str | None, Option(metavar="A,B,C", help="Keep only these classes.")] = None,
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
            scaling=named_values(scaling),
            classes=classes.split(",") if classes else (),
            listener=listener,
        )
    print_problems(result.problems, study)
    counts = Counter(case.label or "unlabelled" for case in result.cases)
    print(f"Cases: {len(result.cases)} ({', '.join(f'{name}: {count}' for name, count in sorted(counts.items()))})")
    for name, rule in result.scaling.items():
        count = sum(name in case.scans for case in result.cases)
        print(f"  {name}: in {count}, scaled {describe_rule(rule)}{', the reference' * (name == result.reference)}")
    if not any(case.patient for case in result.cases):
        print("There is no `patient` column, so each case counts as its own patient.")
