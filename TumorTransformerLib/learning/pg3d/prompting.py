"""A fold's atlas, and prompts for its training cases that cannot spell out their labels.

Leaving only the case itself out would not do: the averages would then differ by just that case, in its own class,
and a network can learn to read that. So the patients are dealt into groups, and a whole group is prompted from one
pool that holds none of them.
"""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from ...models.pg3d.atlas import LEAST_PATIENTS, Atlas, draw_references
from ...models.pg3d.poses import common_frame, warp
from ...study.folds import stratified_folds

_GROUPS = 5
_FRAME_PATIENTS, _POOL_A_CLASS = 48, 256
_AT_ONCE = 32


def fit_atlas(
    atlas: Atlas, read: Callable[[np.ndarray], Tensor], labels: np.ndarray, patients: np.ndarray, prompted: list[int]
) -> Iterator[tuple[np.ndarray, Tensor]]:
    """Fills the atlas from these training cases, and yields their prompts in batches, with their positions.

    `read` gives the volumes at some positions.
    """
    config, order = atlas.config, torch.randperm(len(labels)).numpy()
    counts = {label: len(np.unique(patients[labels == label])) for label in np.unique(labels).tolist()}
    # An average of fewer would be too much like one patient's image.
    usable = [label for label, count in counts.items() if count >= LEAST_PATIENTS or config.references == "patients"]
    if len(usable) < 2:
        return
    one_a_patient = order[np.sort(np.unique(patients[order], return_index=True)[1])]
    atlas.frame.copy_(common_frame(read(one_a_patient[:_FRAME_PATIENTS]), atlas.sides, atlas.mirrors))
    poses = torch.cat([atlas.poses(read(part)) for part in _batches(np.arange(len(labels)))])
    # Each patient's first case comes first, so that the limit never costs a class its patients.
    order = np.concatenate([one_a_patient, order[~np.isin(order, one_a_patient)]])
    pool = np.concatenate([order[labels[order] == label][:_POOL_A_CLASS] for label in usable])
    aligned = torch.cat([warp(read(part)[:, None], poses[part])[:, 0].half() for part in _batches(pool)])
    atlas.keep(draw_references(aligned, labels[pool], patients[pool], config))
    groups = stratified_folds(labels, patients, _GROUPS, int(torch.randint(2**31, ())))
    for group in np.unique(groups):
        others = groups[pool] != group
        references = draw_references(aligned[others], labels[pool][others], patients[pool][others], config)
        for part in _batches(np.flatnonzero(groups == group)):
            yield part, atlas.prompts(atlas.averages(read(part), poses[part], prompted, references))


def _batches(positions: np.ndarray) -> list[np.ndarray]:
    return np.split(positions, range(_AT_ONCE, len(positions), _AT_ONCE))
