"""The file that the LLD-MMRI challenge scores."""

from pathlib import Path

from ..errors import InputError, listing
from ..files import PathLike, write_json
from ..study.public.lld_mmri import CLASSES
from ..study.tables import parse_number, read_pairs, read_table


def write_submission(predictions: PathLike, out: PathLike, cases: PathLike | None = None) -> int:
    """From a `predictions.csv`, or its folder. `cases` is one of the challenge's lists. Returns how many it wrote."""
    path = Path(predictions) / "predictions.csv" if Path(predictions).is_dir() else Path(predictions)
    table = read_table(path)
    columns = [f"p_{name}" for name in CLASSES]
    if lost := [column for column in ("case", *columns) if column not in table.columns]:
        raise InputError(f"{path} has no column {listing(lost)}.", "Train on all seven classes of LLD-MMRI.")
    rows = {row["case"]: row for row in table.rows}
    wanted = [case for case, _ in read_pairs(Path(cases))] if cases else list(rows)
    if absent := [case for case in wanted if case not in rows]:
        raise InputError(f"{path} has no prediction for {listing(absent)}.", "See problems.csv beside it.")
    entries = []
    for case in wanted:
        scores = [score for column in columns if (score := parse_number(rows[case][column])) is not None]
        if len(scores) < len(columns):
            raise InputError(f"A probability of {case} in {path} is not a number.", "Predict again.")
        entries.append({"image_id": case, "prediction": scores.index(max(scores)), "score": scores})
    write_json(Path(out), entries)
    return len(entries)
