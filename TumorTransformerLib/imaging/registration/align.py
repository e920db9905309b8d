"""Align one sequence to another, and say how far the answer can be trusted."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from ..geometry import IDENTITY, Grid, Volume, about, apply, rotation_degrees, translation
from ..lesions import Lesion
from .alignment import Alignment
from .edges import Blurred, Template
from .refine import Refiner
from .search import Peak, best_translations, search_grid

BOX_MM = 60.0
REACH_MM = 48.0
_AROUND_LESION_MM = 20.0
_COARSE_VOXELS, _FINE_VOXELS = 20, 36
_WHOLE_COARSE_VOXELS, _WHOLE_FINE_VOXELS = 28, 48
_CANDIDATES = 4
_WIDE_TURN_DEGREES = 20.0

# A peak this far above the next needs no second opinion.
_CLEAR_LEAD = 1.6
LEAST_SCORE = 0.18
LEAST_LEAD = 1.3
_LEAST_WIDE_SCORE = 0.25
_AGREEING_VOXELS = 2.0
# A smaller gain than this is what fitting six numbers to noise gives.
_LEAST_GAIN = 1.08
_SMALLEST_MOVE_MM = 1.0
# Where the lesion shows little detail, the last step stays near what its surroundings said.
_STIFFNESS = 0.005
# A refinement that turns further than this has wandered off to some other shape.
_MOST_TURN_DEGREES = 20.0


@dataclass(frozen=True)
class _Match:
    transform: np.ndarray
    score: float
    lead: float
    trusted: bool


class Aligner:
    """Aligns any number of sequences to one fixed scan, at a lesion or else over the volume."""

    def __init__(self, fixed: Volume, lesion: Lesion | None = None) -> None:
        self._fixed = fixed
        if lesion is None:
            self._coarse, fine = self._whole, self._whole_template(_WHOLE_FINE_VOXELS)
        else:
            centre_mm, extent_mm = lesion.bounds(fixed.grid.axes)
            box_mm = min(max(BOX_MM, extent_mm.max() + _AROUND_LESION_MM), fixed.grid.size_mm.max())
            # Wide surroundings find the place; the last step listens mostly to the lesion's own.
            self._coarse, fine = (
                Template(fixed, Grid.centred(centre_mm, fixed.grid.axes, box_mm / count, count), focus)
                for count, focus in ((_COARSE_VOXELS, 1), (_FINE_VOXELS, 3))
            )
        self._rough, self._exact = Refiner(self._coarse), Refiner(fine)
        self._voxel_mm = float(self._coarse.grid.spacing_mm[0])
        # Small animals and small fields of view get a search to their own scale.
        self._reach_mm = REACH_MM * min(1, self._voxel_mm * _COARSE_VOXELS / BOX_MM)

    def align(self, moving: Volume) -> Alignment:
        """A doubtful pair stays where the scanner put it: that is a better guess than a weak match."""
        match = self._match_near(moving, IDENTITY, believable=True)
        if not match.trusted:
            wide = self._wide_match(moving)
            second = self._match_near(moving, wide.transform, believable=wide.correlation >= _LEAST_WIDE_SCORE)
            if not second.trusted or second.score < 0.9 * match.score:
                return Alignment(IDENTITY, "doubtful", self.score(moving, IDENTITY), match.lead)
            match = second
        surroundings = self._exact.surroundings(moving, match.transform)
        best = self._exact.refine(surroundings, match.transform, _STIFFNESS)
        unresolved_mm = max(_SMALLEST_MOVE_MM, *self._fixed.grid.spacing_mm / 2, *moving.grid.spacing_mm / 2)
        if self._apart(best.transform, IDENTITY) < min(
            1, unresolved_mm / self._voxel_mm
        ) and best.correlation < _LEAST_GAIN * self._exact.correlation(surroundings, IDENTITY):
            return Alignment(IDENTITY, "already aligned", match.score, match.lead)
        return Alignment(best.transform, "registered", match.score, match.lead)

    def score(self, moving: Volume, transform: np.ndarray) -> float:
        return self._rough.correlation(self._rough.surroundings(moving, transform), transform)

    def _apart(self, first: np.ndarray, second: np.ndarray) -> float:
        """How far two transforms disagree in the middle of the box, in coarse voxels."""
        centre_mm = self._coarse.grid.centre_mm
        return float(np.linalg.norm(apply(first, centre_mm) - apply(second, centre_mm))) / self._voxel_mm

    def _match_near(self, moving: Volume, start: np.ndarray, believable: bool) -> _Match:
        """Trusted if it clearly beats every other place, or if a believable start agrees with it."""
        region = search_grid(self._coarse.grid, self._reach_mm).moved(start)
        blurred = Blurred(moving, region, self._voxel_mm)
        peaks = best_translations(self._coarse, blurred, start, self._reach_mm, _CANDIDATES)
        lead = _ratio(peaks[0].correlation, peaks[1].correlation)
        candidates = peaks[:1] if lead >= _CLEAR_LEAD else peaks
        best, *others = sorted(
            (self._rough.refine(blurred, peak.transform) for peak in candidates),
            key=lambda peak: -peak.correlation,
        )
        # Candidates that slid onto the best one were its flanks.
        rivals = [peak for peak in others if self._apart(peak.transform, best.transform) > _AGREEING_VOXELS]
        lead = _ratio(best.correlation, rivals[0].correlation) if rivals else max(lead, _CLEAR_LEAD)
        confirmed = believable and self._apart(best.transform, start) < _AGREEING_VOXELS
        wandered = rotation_degrees(np.linalg.inv(start) @ best.transform) > _MOST_TURN_DEGREES
        trusted = (
            best.correlation >= LEAST_SCORE
            and not wandered
            and (confirmed or lead >= LEAST_LEAD or self._wins_up_close(moving, best, rivals))
        )
        return _Match(best.transform, best.correlation, lead, trusted)

    def _wins_up_close(self, moving: Volume, best: Peak, rivals: list[Peak]) -> bool:
        """A rival that fits the surroundings, such as a bladder wall, seldom fits the lesion's own detail."""
        own, *others = (
            self._exact.correlation(self._exact.surroundings(moving, peak.transform), peak.transform)
            for peak in (best, *rivals)
        )
        return own >= LEAST_SCORE and _ratio(own, max(others)) >= _CLEAR_LEAD

    def _wide_match(self, moving: Volume) -> Peak:
        """Match the whole volumes at any distance and several turns, ignoring where the scanner put them."""
        grid = self._whole.grid
        half_size_mm = ((moving.grid.corners_mm - moving.grid.centre_mm) @ grid.axes).max(axis=0)
        reach_mm = np.minimum(np.maximum(half_size_mm, grid.size_mm / 2), 2 * grid.size_mm.max())
        blurred = Blurred(moving, moving.grid, grid.spacing_mm[0])
        centred = translation(moving.grid.centre_mm - grid.centre_mm)
        turns = Rotation.from_rotvec(np.vstack([np.zeros(3), np.eye(3), -np.eye(3)]) * _WIDE_TURN_DEGREES, True)
        starts = [centred @ about(grid.centre_mm, turn) for turn in turns.as_matrix()]
        peaks = [best_translations(self._whole, blurred, start, reach_mm, 1)[0] for start in starts]
        start = max(peaks, key=lambda peak: peak.correlation).transform
        return Refiner(self._whole).refine(blurred, start)

    @cached_property
    def _whole(self) -> Template:
        return self._whole_template(_WHOLE_COARSE_VOXELS)

    def _whole_template(self, voxels_per_side: int) -> Template:
        grid = self._fixed.grid
        spacing_mm = max(grid.size_mm.prod() ** (1 / 3), grid.size_mm.max() / 2) / voxels_per_side
        shape = np.maximum(np.round(grid.size_mm / spacing_mm, 2).astype(int), 3)
        return Template(self._fixed, Grid.centred(grid.centre_mm, grid.axes, spacing_mm, shape), focus=0)


def _ratio(best: float, rival: float) -> float:
    return best / max(rival, 0.01)
