"""A folder per case, joined to a label table, as rows of a cohort table."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import InputError, Problem, listing
from ..imaging.markups import is_markups
from .cases import KNOWN_COLUMNS, given, id_key, text_key, usual_spellings
from .columns import file_stem, image_stem, is_mask_name, mask_suffix, read_cohort_table
from .sources import SINGLE_SEQUENCE, Cohort, Request, Row, visible
from .store import is_study

SNAPSHOT_ENDINGS = (".png", ".jpg", ".jpeg", ".bmp")


@dataclass
class CaseFiles:
    name: str
    path: Path  # the folder that holds them
    scans: dict[str, list[Path]] = field(default_factory=lambda: defaultdict(list))
    masks: dict[Path, str] = field(default_factory=dict)  # with each one's stem
    cells: Row = field(default_factory=dict)  # what is known of the case without the table


def read_folders(request: Request) -> Cohort:
    return join_labels(_case_folders(request.source), request)


def holds_volumes(source: Path) -> bool:
    """Whether it, or a folder in it, has scans that are neither DICOM nor pictures."""
    return any(
        not file.name.lower().endswith((*SNAPSHOT_ENDINGS, ".dcm"))
        for folder in (source, *_subfolders(source))
        for files in _scan_folder(folder).scans.values()
        for file in files
    )


def join_labels(folders: dict[str, CaseFiles], request: Request) -> Cohort:
    spelling = usual_spellings(name for folder in folders.values() for name in folder.scans)
    cohort = Cohort(list(dict.fromkeys(spelling.values())))
    if clash := next((name for name in cohort.sequences if name in KNOWN_COLUMNS), None):
        raise InputError(f"A sequence cannot be called {clash}.", f"Rename those files in {request.source}.")
    labels = request.label_table()
    rows_of = _rows_by_folder(labels, request.label, folders, cohort.problems) if labels else {}
    for name, folder in folders.items():
        rows = rows_of.get(name) or [(0, {"case": name})]
        for line, row in rows:
            # Columns that say which sequences exist must not replace their paths.
            row = {f"{column} (table)" if column in cohort.sequences else column: cell for column, cell in row.items()}
            try:
                for completed in _completed(folder.cells | row, folder, spelling, several=len(rows) > 1):
                    cohort.add(completed, line)
            except InputError as error:
                cohort.problems.append(error.about(row["case"]))
    return cohort


def _subfolders(source: Path) -> list[Path]:
    return [path for path in visible(source.iterdir()) if path.is_dir() and not is_study(path)]


def _case_folders(source: Path) -> dict[str, CaseFiles]:
    folders = {path.name: _scan_folder(path) for path in _subfolders(source)}
    if any(folder.scans for folder in folders.values()):
        return folders
    if (single := _scan_folder(source)).scans:
        return {source.name: single}
    raise InputError(
        f"{source} holds no case folder with scans.",
        "Lay it out as <case>/<sequence>.nii.gz and <case>/mask.nii.gz, or give a DICOM tree or a cohort table.",
    )


def _scan_folder(path: Path) -> CaseFiles:
    folder = CaseFiles(path.name, path)
    files = [file for file in sorted(path.iterdir()) if image_stem(file.name) and not file.name.startswith(".")]
    # A screenshot beside real volumes is no sequence.
    volumes = [file for file in files if file.suffix.lower() not in (*SNAPSHOT_ENDINGS, ".json")]
    for file in files:
        stem = without_case_name(image_stem(file.name) or "", path.name)
        if is_mask_name(stem) or is_markups(file):
            folder.masks[file] = stem
        elif file in volumes or not volumes:
            folder.scans[stem].append(file)
    return folder


def without_case_name(stem: str, case: str) -> str:
    """`P01_T2` in the folder `P01` is the sequence `T2`."""
    for mark in "_-. ":
        if stem.casefold().startswith(case.casefold() + mark):
            return stem[len(case) + 1 :] or stem
        if stem.casefold().endswith(mark + case.casefold()) and not case.isdecimal():
            return stem[: -len(case) - 1] or stem
    return SINGLE_SEQUENCE if stem == case else stem


def _rows_by_folder(
    labels: Path, label: str | None, folders: dict[str, CaseFiles], problems: list[Problem]
) -> dict[str, list[tuple[int, Row]]]:
    table = read_cohort_table(labels, label, folders.keys())
    similar = defaultdict(list)
    for name in folders:
        similar[id_key(name)].append(name)
    rows_of: dict[str, list[tuple[int, Row]]] = defaultdict(list)
    spellings: dict[str, set[str]] = defaultdict(set)
    for line, row in zip(table.lines, table.rows, strict=True):
        written = row.pop("folder")
        named = written if written in folders else file_stem(written)
        candidates = [named] if named in folders else similar.get(id_key(named), [])
        if len(candidates) != 1:
            problems.append(_unmatched(written or f"line {line}", line, candidates))
            continue
        name = candidates[0]
        spellings[name].add(named)
        row |= {column: name for column in ("case", "patient") if row.get(column) == written}
        if all(row != other for _, other in rows_of[name]):
            rows_of[name].append((line, row))
    if not rows_of:
        raise InputError(
            f"No row of {labels} matches a case folder. {problems[0].problem if problems else ''}".strip(),
            f"Write the IDs as the folders have them: {listing(folders, 3)}.",
        )
    for name in folders:
        written_as = listing(sorted(spellings[name]))
        if not spellings[name]:
            problems.append(Problem(name, "It has no row in the label table.", "Add one to train on it.", "note"))
        elif len(spellings[name]) > 1:
            problem = f"Rows for {written_as} all match this folder."
            problems.append(Problem(name, problem, "Write the ID as the folder has it.", "set aside"))
        elif spellings[name] != {name}:
            problems.append(
                Problem(name, f"It was matched to the row for {written_as}.", "Check that this is right.", "note")
            )
    for name in [name for name in folders if len(spellings[name]) > 1]:
        del folders[name]
    return rows_of


def _unmatched(case: str, line: int, candidates: list[str]) -> Problem:
    found = f"could be the folder {' or '.join(candidates)}" if candidates else "has no folder"
    return Problem(case, f"The row on line {line} {found}.", "Write the ID as the folder has it.", "set aside")


def _completed(row: Row, folder: CaseFiles, spelling: dict[str, str], several: bool) -> list[Row]:
    """The row with its files; several rows if it has no diagnosis and the folder has several masks."""
    if not folder.scans:
        raise InputError(f"{folder.path} holds no scan.", "Put its NIfTI, NRRD or MHA files directly in it.")
    counts = Counter(spelling[name] for name, files in folder.scans.items() for _ in files)
    if twice := [file.name for name, files in folder.scans.items() for file in files if counts[spelling[name]] > 1]:
        raise InputError(f"{listing(twice)} in {folder.path} are the same sequence.", "Keep one of them.")
    name = folder.name
    row = row | {spelling[sequence]: str(files[0]) for sequence, files in folder.scans.items()}
    masks = list(folder.masks)
    if chosen := given(row.get("mask", "")):
        masks = [file for file in masks if text_key(chosen) in map(text_key, (file.name, file_stem(file.name)))]
        masks = masks or [folder.path / chosen]
    elif len(masks) > 1 and given(row.get("label", "")):
        raise InputError(
            f"Its diagnosis could belong to any of {listing(file.name for file in masks)}.",
            "Name the file in a `mask` column, with a row per lesion.",
        )
    if several or len(masks) > 1:
        row["patient"] = given(row.get("patient", "")) or name
    rows = []
    for mask in masks:
        suffixes = [mask_suffix(folder.masks.get(mask, mask.name))] if len(folder.masks) > 1 else []
        rows.append(row | {"mask": str(mask)})
        if row["case"] == name and (several or len(masks) > 1):
            rows[-1]["case"] = "_".join(filter(None, [name, *suffixes, row.get("segment", "")]))
    if not masks and several and row["case"] == name and row.get("lesion"):
        row["case"] = f"{name}_{row['lesion']}"
    return rows or [row]
