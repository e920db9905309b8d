"""`plan_annotation` and `plan_reader_study`: a new round of reading, with the pack for its readers."""

import shutil
import uuid
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ..errors import InputError, Problem, listing
from ..files import PathLike, write_bytes
from ..imaging.reading import PICTURE_ENDINGS
from ..progress import Listener, in_parallel, silent
from ..reading.consensus import ANNOTATORS, default_majority
from ..reading.declaring import declare, reader_names, require_enough
from ..reading.pack import FOLDER, Pack, View
from ..reading.rounds import DESCRIPTION, Endpoint, Item, Reference, Round, Schedule
from ..reading.sampling import draw_sample, lesions_of, patient_of, plan_passes
from ..reading.scales import Scale
from ..study.cases import text_key
from ..study.ordered_categories import BIRADS
from ..study.results import read_results
from ..study.store import PROBLEMS, Study, write_problems
from .guards import LOCK, exclusive, nothing_usable
from .packing import Packer

_UNFINISHED, _PREDICTIONS = "unfinished", "predictions"


def plan_annotation(
    study: PathLike,
    folder: PathLike,
    *,
    readers: Sequence[str],
    categories: Sequence[str] = BIRADS,
    ordered: bool | None = None,
    majority: int | None = None,
    boxes: bool = True,
    blank_text: bool = True,
    seed: int = 0,
    listener: Listener = silent,
) -> Round:
    """Have each reader annotate every case. `majority` votes settle one; the default is four fifths.

    `blank_text` blacks out what lies beside the scan in a picture, where scanners write the patient's name.
    """
    names, scale = reader_names(readers), _scale(categories, ordered)
    majority = default_majority(len(names)) if majority is None else majority
    if not len(names) / 2 < majority <= len(names):
        raise InputError(
            f"{majority} of {len(names)} readers is no majority.", f"Give {len(names) // 2 + 1} to {len(names)}."
        )
    opened = Study.open(study)
    cases = sorted(opened.cases, key=lambda case: case.id)
    items = [Item([c.id], patient_of(opened, c), pathology=c.others.get("pathology", "")) for c in cases]
    # On a picture the reader finds the nodule. A volume, or an image with several lesions, needs a pointer.
    scans = Counter(case.scans[opened.reference_of(case)] for case in cases)
    wants_markers = max(scans.values(), default=0) > 1 or not all(
        path.suffix.lower() in PICTURE_ENDINGS for path in scans
    )
    with _new_round(Path(folder).absolute()) as place:
        pack = Pack(place / FOLDER, uuid.uuid4().hex, "annotation", scale.categories, scale.ordered, {}, {}, boxes)
        draft = Round(pack, str(opened.folder), seed, {}, [], majority=majority)
        packer = Packer(opened, pack, wants_markers and _all_marked(opened, items, listener), blank_text)
        return _finish(draft, packer, draw_sample(items, None, seed), names, listener)


def plan_reader_study(
    study: PathLike,
    model: PathLike,
    folder: PathLike,
    *,
    readers: Sequence[str],
    reference: Reference,
    endpoint: Endpoint,
    per_category: int | None = None,
    categories: Sequence[str] | None = None,
    ordered: bool | None = None,
    positive: Sequence[str] | None = None,
    schedule: Schedule = "sequential",
    washout_days: float | None = None,
    reference_readers: Sequence[str] = (),
    maps: bool = False,
    blank_text: bool = True,
    seed: int = 0,
    device: str = "auto",
    listener: Listener = silent,
) -> Round:
    """Draw the sample, then ask the model, whose folds never score a patient that they trained on.

    `categories` default to the model's, and `per_category` to every lesion. On an ordered scale, all above a
    `positive` category are positive too. `reference_readers` are those who helped to make the reference.
    """
    from ..learning.saved import SavedModel
    from .predicting import predict  # imports torch

    names, opened, classes = reader_names(readers), Study.open(study), SavedModel.open(model).classes
    scale = _scale(categories or Scale.found_in(classes).categories, ordered)
    if unknown := [name for name in classes if scale.number_of(name) < 0]:
        raise InputError(f"The model may suggest {listing(unknown)}, which is not a category.", "Add it to them.")
    if tested := [case for case in opened.cases if case.split == "test"]:
        listener(f"The sample is drawn from the study's {len(tested)} test cases.")
    lesions, problems = lesions_of(replace(opened, cases=tested or opened.cases), scale)
    design, eligible, lacking = declare(scale, lesions, reference, endpoint, positive, schedule, washout_days)
    if not eligible:
        raise nothing_usable(problems + lacking, None)
    sample = draw_sample(eligible, per_category, seed)
    require_enough(design, sample)
    helped = _reference_readers(opened, names, reference_readers)
    design = replace(design, reference_readers=helped, drawn=len(sample), test_split=bool(tested))
    with _new_round(Path(folder).absolute()) as place:
        wanted = [case for item in sample for case in item.cases]
        predict(model, opened.folder, place / _PREDICTIONS, cases=wanted, maps=maps, device=device, listener=listener)
        pack = Pack(place / FOLDER, uuid.uuid4().hex, "reader study", scale.categories, scale.ordered, {}, {})
        pack = replace(pack, shows_first_answer=schedule == "sequential" and not design.washout_days)
        packer = Packer(
            opened, pack, _all_marked(opened, sample, listener), blank_text, read_results(place / _PREDICTIONS)
        )
        draft = Round(pack, str(opened.folder), seed, {}, problems + lacking, design)
        return _finish(draft, packer, sample, names, listener)


def _scale(categories: Sequence[str], ordered: bool | None) -> Scale:
    """Numbers and BI-RADS categories order themselves. Others keep the order given, and have it if `ordered`."""
    scale, natural = Scale.given(categories, bool(ordered)), Scale.found_in(categories)
    if len(categories) < 2:
        raise InputError("Readers need two or more categories to choose from.", "Name them.")
    if ordered is None and natural.ordered:
        return Scale(sorted(scale.categories, key=natural.number_of), True)
    return scale


def _reference_readers(study: Study, readers: Sequence[str], declared: Sequence[str]) -> list[str]:
    """A study that came out of an annotation knows who made its labels."""
    if unknown := [name for name in declared if text_key(name) not in map(text_key, readers)]:
        raise InputError(f"{listing(unknown)} is not among the readers.", f"Choose from {listing(readers)}.")
    cells = {f"; {text_key(case.others.get(ANNOTATORS, ''))}; " for case in study.cases}
    cells.update(f"; {text_key(name)}; " for name in declared)
    return [name for name in readers if any(f"; {text_key(name)}; " in cell for cell in cells)]


@contextmanager
def _new_round(folder: Path) -> Iterator[Path]:
    """An interrupted set-up starts afresh. Nothing else is ever replaced."""
    with exclusive(folder):
        if (folder / DESCRIPTION).exists():
            raise InputError(f"{folder} already holds a round, whose design is fixed.", "Choose a new folder.")
        if not (folder / _UNFINISHED).exists() and any(path.name != LOCK for path in folder.iterdir()):
            raise InputError(f"{folder} is not empty.", "Choose a new folder.")
        write_bytes(folder / _UNFINISHED, b"")
        shutil.rmtree(folder / FOLDER, ignore_errors=True)
        yield folder
        (folder / _UNFINISHED).unlink()


def _all_marked(study: Study, items: Sequence[Item], listener: Listener) -> bool:
    wanted = {case for item in items for case in item.cases}
    marked = [case.is_marked for case in study.cases if case.id in wanted]
    if any(marked) and not all(marked):
        listener("Only some cases have a lesion marked, which could give their labels away. Readers see no marker.")
    return all(marked)


def _finish(draft: Round, packer: Packer, sample: Sequence[Item], readers: Sequence[str], listener: Listener) -> Round:
    def pack_one(entry: tuple[str, Item]) -> tuple[Item, list[View]] | Problem:
        try:
            return packer.pack_item(*entry)
        except InputError as error:
            return error.about(entry[1].cases[0])

    entries = [(f"{number:0{len(str(len(sample)))}}", item) for number, item in enumerate(sample, 1)]
    outcomes = dict(zip(dict(entries), in_parallel(pack_one, entries, listener, "Packing the images"), strict=True))
    packed: Mapping[str, tuple[Item, list[View]]] = {c: o for c, o in outcomes.items() if not isinstance(o, Problem)}
    problems = [*draft.problems, *(outcome for outcome in outcomes.values() if isinstance(outcome, Problem))]
    write_problems(draft.folder, problems)
    if not packed:
        raise nothing_usable(problems, draft.folder / PROBLEMS)
    numbers: dict[str, str] = {}
    items = {
        code: replace(item, patient=numbers.setdefault(item.patient, str(len(numbers) + 1)))
        for code, (item, _) in packed.items()
    }
    if draft.design:
        require_enough(draft.design, list(items.values()))
    views = {code: own for code, (_, own) in packed.items()}
    pack = replace(draft.pack, views=views, passes=plan_passes(readers, items, draft.design, draft.seed))
    whole = replace(draft, pack=pack, items=items, problems=problems)
    whole.save()
    return whole
