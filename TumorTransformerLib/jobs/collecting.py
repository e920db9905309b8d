"""What comes of a round: merged answers, its report, and a study of agreed annotations."""

import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..errors import InputError, Problem
from ..files import PARTIAL_PREFIX, PathLike
from ..imaging.reading import read_volume
from ..progress import Listener, in_parallel, silent
from ..reading.answers import merge
from ..reading.consensus import ANNOTATORS, Consensus, Verdict
from ..reading.pack import Pack
from ..reading.rounds import Round
from ..study.cases import BOX_COLUMNS, Case
from ..study.store import Study
from .guards import exclusive, nothing_usable

_REPORT = "report"


@dataclass(frozen=True)
class Merged:
    answers: int
    conflicts: list[Problem]


@dataclass(frozen=True)
class ReadingReport:
    page: Path
    """Its tables, figures and iMRMC files lie beside it."""
    verdict: str
    cautions: list[str]


def merge_answers(folder: PathLike, packs: Sequence[PathLike]) -> Merged:
    """Bring answers from copies of a round's pack into the round. Merging twice changes nothing."""
    opened, others = Round.open(folder), [Pack.open(pack) for pack in packs]
    with exclusive(opened.folder):
        outcomes = [merge(opened.pack, other) for other in others]
    conflicts = [replace(each, case=opened.items[each.case].cases[0]) for _, own in outcomes for each in own]
    return Merged(sum(count for count, _ in outcomes), conflicts)


def reading_report(folder: PathLike) -> ReadingReport:
    """Report on the answers as they stand, in the round's `report` folder."""
    # Imported here: merging needs no plotting.
    from ..export.imrmc import write_imrmc
    from ..reading.annotation_report import annotation_page, rating_rows
    from ..reading.page import PAGE, write_rows
    from ..reading.reads import Reads
    from ..reading.study_report import answer_rows, study_page

    opened = Round.open(folder)
    with exclusive(opened.folder), tempfile.TemporaryDirectory(prefix=PARTIAL_PREFIX, dir=opened.folder) as scratch:
        fresh, target = Path(scratch), opened.folder / _REPORT
        if opened.design is None:
            consensus = Consensus(opened)
            page = annotation_page(consensus)
            write_rows(fresh / "ratings.csv", rating_rows(consensus))
        else:
            reads = Reads(opened, opened.design)
            page = study_page(reads)
            write_rows(fresh / "answers.csv", answer_rows(reads))
            write_imrmc(fresh, reads)
        page.write(fresh)
        target.mkdir(exist_ok=True)
        # The page goes first and comes last, so that it never stands beside tables of other answers.
        (target / PAGE).unlink(missing_ok=True)
        for path in sorted(fresh.iterdir(), key=lambda path: path.name == PAGE):
            path.replace(target / path.name)
    return ReadingReport(target / PAGE, page.verdict, page.cautions)


def agreed_study(
    folder: PathLike,
    out: PathLike,
    *,
    study: PathLike | None = None,
    keep_masks: bool = False,
    listener: Listener = silent,
) -> Study:
    """A new study of the settled cases, with their agreed labels and boxes, ready for `train`.

    A mask would win over the box, so it is dropped unless `keep_masks`. `study` is the annotated one, if it has moved.
    """
    consensus, target = Consensus(Round.open(folder, "annotation")), Path(out).absolute()
    annotation = consensus.round
    source = Study.open(annotation.study if study is None else study)
    if target.exists() and any(target.iterdir()):
        raise InputError(f"{target} is not empty.", "Choose a new folder for the agreed study.")
    cases = {case.id: case for case in source.cases}

    def agreed(verdict: Verdict) -> Case | Problem:
        case_id = annotation.items[verdict.code].cases[0]
        try:
            return _agreed_case(annotation, verdict, source, cases.get(case_id), keep_masks)
        except InputError as error:
            return error.about(case_id)

    place = {case_id: number for number, case_id in enumerate(cases)}
    verdicts = sorted(consensus.verdicts.values(), key=lambda v: place.get(annotation.items[v.code].cases[0], -1))
    outcomes = in_parallel(agreed, verdicts, listener, "Checking the images")
    problems = [outcome for outcome in outcomes if isinstance(outcome, Problem)]
    result = replace(source, folder=target, cases=[o for o in outcomes if isinstance(o, Case)], problems=problems)
    if not result.cases:
        raise nothing_usable(problems, None)
    for case in result.cases:
        if (transforms := source.transform_path(case, "").parent).is_dir():
            shutil.copytree(transforms, result.transform_path(case, "").parent)
    result.save()
    return result


def _agreed_case(annotation: Round, verdict: Verdict, source: Study, case: Case | None, keep_masks: bool) -> Case:
    item = annotation.items[verdict.code]
    if not verdict.category:
        who = "the referee" if verdict.status == "disputed" else "more readers"
        raise InputError(f"It waits for {who}.", "Settle it, and make the agreed study again.")
    scan = case and read_volume(case.scans[source.reference_of(case)])
    if not case or not scan or scan.content_hash() != item.scan_hash:
        raise InputError("The study no longer has the image that was annotated under this ID.", "Put it back.")
    about = {"earlier_label": case.label, "settled_by": verdict.status, ANNOTATORS: "; ".join(verdict.votes)}
    case = replace(case, label=verdict.category, others=case.others | about)
    if verdict.box is None or (keep_masks and case.mask):
        return case
    box = {
        column: round(value / (1 if column[0] == "z" else item.mm_per_unit), 3)
        for column, value in zip(BOX_COLUMNS, verdict.box, strict=True)
        if column[0] != "z" or len(scan.voxels) > 1
    }
    return replace(case, mask=None, segment="", point_mm={}, box_mm=box)
