import base64
import io
import re

import numpy as np
import pytest
from PIL import Image

import TumorTransformerLib as library
from TumorTransformerLib.evaluation import overview
from TumorTransformerLib.evaluation.overview_tiles import SIDE, draw_tile
from TumorTransformerLib.imaging.geometry import Grid, Volume
from TumorTransformerLib.imaging.lesions import Lesion

from .helpers import SMALL, ball, real, restored, scan, write_case, write_rows


def outline_of(jpeg):
    """The (row, column) of each yellow pixel, and the picture."""
    picture = np.asarray(Image.open(io.BytesIO(jpeg))).astype(int)
    return np.argwhere(picture[..., 0] - picture[..., 2] > 100), picture


def figures(study):
    page = (study.folder / "overview.html").read_text("utf-8")
    found = re.findall(r'<figure([^>]*)>.*?alt="(.*?)" src="data:image/jpeg;base64,(.*?)"', page)
    return page, {case: (bool(flagged), base64.b64decode(data)) for flagged, case, data in found}


def test_the_outline_surrounds_the_lesion_however_the_scan_is_stored():
    mask = ball((25, -35, 33), 8)
    tiles = [
        draw_tile(image.canonical(), Lesion.from_mask(Volume(mask.voxels > 0, mask.grid)))
        for image in (scan(mask=mask), restored(scan(mask=mask), (2, 0, 1), (True, False, True)))
    ]
    outline, picture = outline_of(tiles[0])
    row, column = outline[outline[:, 1] < SIDE].mean(axis=0)
    # 15 mm to the patient's left and 15 mm in front of the middle of a 72 mm slice.
    assert (row, column) == pytest.approx((SIDE * (0.5 - 15 / 72), SIDE * (0.5 + 15 / 72)), abs=2)
    assert picture[round(row), round(column), 0] > 200 > 60 > picture[SIDE - 20, 20, 0]
    assert tiles[0] == tiles[1]


def test_the_published_mask_with_the_wrong_header_is_flagged_and_seen_in_front_of_the_gland(tmp_path):
    names = ("mask", "mask_wrong_header")
    rows = [{"case": name, "T2": real("ProstateX-0000", "T2"), "mask": real("ProstateX-0000", name)} for name in names]
    _, tiles = figures(library.import_study(write_rows(tmp_path / "t.csv", rows), tmp_path / "study"))
    assert [(case, flagged) for case, (flagged, _) in tiles.items()] == [(names[1], True), (names[0], False)]
    right, wrong = (outline_of(tiles[name][1])[0] for name in names)
    rows_apart = right[right[:, 1] < SIDE, 0].mean() - wrong[wrong[:, 1] < SIDE, 0].mean()
    assert rows_apart * 192 / SIDE == pytest.approx(36, abs=3)


def test_the_page_names_gaps_and_outliers_keeps_text_as_text_and_is_drawn_once(tmp_path, monkeypatch):
    for number in range(9):
        mask = ball(grid=Grid.centred(SMALL.centre_mm, SMALL.axes, (9, 2, 2), (7, 36, 36))) if number == 4 else None
        write_case(tmp_path / f"in/{number}", number, ("T1", "T2")[: 1 + (number > 1)], mask)
    write_rows(tmp_path / "in/labels.csv", [{"case": n, "label": "<i>" if n < 3 else "b"} for n in range(9)])
    page, tiles = figures(library.import_study(tmp_path / "in", tmp_path / "study"))
    assert "2 of 3 &lt;i&gt;" in page and "<i>" not in page
    assert "The slice spacing of T1 is 9 mm; the median is 3 mm." in page
    assert len(tiles) == 9 and [case for case, (flagged, _) in tiles.items() if flagged] == ["4"]
    monkeypatch.setattr(overview, "read_volume", None)
    monkeypatch.setattr("TumorTransformerLib.imaging.masks.read_file", None)
    assert figures(library.import_study(tmp_path / "in", tmp_path / "study"))[0] == page
