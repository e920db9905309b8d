"""PG3D-ViT's folds. Each prompts a case from its own atlas, unless the user has corrected the prompt."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import torch
from scipy import ndimage
from scipy.special import softmax
from torch import Tensor
from torch.nn import functional

from ...imaging.prompts import difference
from ...models.pg3d.atlas import Atlas
from ...models.pg3d.network import PG3D, Reading
from ...study.prepared import PreparedCase
from ...study.stamps import prompt_path
from ...study.store import Study
from ..ensemble import Ensemble, Inputs, Readout, by_case, joined
from ..maps import Maps
from .views import prediction_views, signal

PROMPTS = "prompts"
_STEPS, _SMOOTHING_VOXELS = 6, 1.5


class PG3DEnsemble(Ensemble[PG3D]):
    def blank_network(self) -> PG3D:
        return PG3D(self.model.recipe.network, self.model.crops, len(self.model.scaling), len(self.model.classes))

    def hints(self, study: Study, case: PreparedCase) -> dict[str, Any]:
        """The user's spatial prompts by class, on the crop's grid."""
        paths = {
            name: path for name in self.model.classes if (path := prompt_path(study.folder, case.id, name)).is_file()
        }
        if not paths:
            return {}
        from ...imaging.reading import read_volume  # needs SimpleITK
        from ...imaging.resampling import resample_averaging

        return {name: resample_averaging(read_volume(path), case.crop_grid, 0) >= 0.5 for name, path in paths.items()}

    def read(self, batch: Sequence[Inputs], folds: Sequence[int]) -> list[Readout]:
        crops, present, _ = joined(batch)
        volumes, logits = signal(crops, self.model.crops), []
        for network in map(self.network, folds):
            readings = self._readings(network, volumes, present, self._prompts(network, volumes, batch)[1])
            means = torch.stack([each.logits.unflatten(0, (-1, len(batch))).mean(dim=0).T for each in readings], dim=2)
            # Several classes each have a yes-or-no logit, whose probabilities are then made to sum to one.
            means = self._by_class(network, means if len(means) == 1 else functional.logsigmoid(means))
            logits.append(means.transpose(0, 1))
        names = [f"unprompted_{name}" for name in self.model.classes if self.model.recipe.network.prompt != "none"]
        return [
            Readout(own, dict(zip(names, softmax(twin, axis=1).mean(axis=0).tolist(), strict=False)))
            for own, twin in by_case(logits).transpose(0, 3, 1, 2)
        ]

    @torch.no_grad()
    def maps(self, inputs: Inputs, folds: Sequence[int]) -> Maps:
        volumes, evidence, attention = signal(inputs.crops, self.model.crops), [], []
        others: dict[tuple[str, ...], list[Tensor]] = defaultdict(list)
        for network in map(self.network, folds):
            averages, prompts = self._prompts(network, volumes, [inputs])
            reading, twin = self._readings(network, volumes, inputs.present, prompts)
            evidence.append(self._by_class(network, self._evidence(network, volumes, inputs.present, prompts)))
            attention.append(self._placed(network, reading.attention).sum(dim=(0, 1)))
            if averages is None or prompts is None:
                continue
            kinds = {"positive": averages[0, :, :, 0], "negative": averages[0, :, :, 1]}
            kinds |= {"spatial": prompts[0, :, :, 0], "anatomical": prompts[0, :, :, 1]}
            for name, kept in (("spatial", [1, 0]), ("anatomical", [0, 1])):
                alone = prompts * prompts.new_tensor(kept)[:, None, None, None]
                kinds[f"attention-{name}"] = self._placed(
                    network, self._readings(network, volumes, inputs.present, alone)[0].attention
                )
            kinds |= {
                "attention-both": self._placed(network, reading.attention),
                "attention-none": self._placed(network, twin.attention),
            }
            for sequence, name in enumerate(self.model.scaling):
                for number, label in enumerate(network.prompted.tolist() * bool(inputs.present[0, sequence])):
                    for kind, values in kinds.items():
                        others[PROMPTS, self.model.classes[label], name, kind].append(values[sequence, number])
        extra = {key: torch.stack(values).mean(dim=0).cpu().numpy() for key, values in others.items()}
        for *place, kind in list(extra):
            if kind == "positive":
                extra[*place, "difference"] = difference(extra[*place, kind], extra[*place, "negative"])
        by_class, looked = (
            torch.stack(evidence).mean(dim=0).cpu().numpy(),
            torch.stack(attention).sum(dim=0).cpu().numpy(),
        )
        by_class = ndimage.gaussian_filter(by_class, _SMOOTHING_VOXELS, axes=(2, 3, 4))
        return Maps(looked / looked.sum(), by_class.sum(axis=1), np.abs(by_class).sum(axis=(2, 3, 4)), extra)

    def _evidence(self, network: PG3D, volumes: Tensor, present: Tensor, prompts: Tensor | None) -> Tensor:
        """(prompted class, sequence, k, j, i): integrated gradients from a featureless volume, under the same prompts.

        A token's own part of the logit would not do: a token sees far beyond its patch.
        """
        blank, total = volumes.flatten(2).median(dim=2).values[..., None, None, None], []
        for step in range(_STEPS):
            with torch.enable_grad():
                between = (blank + (step + 0.5) / _STEPS * (volumes - blank)).requires_grad_()
                logits = self._readings(network, between, present, prompts)[0].logits.mean(dim=0)
                total.append(torch.cat([torch.autograd.grad(z, between, retain_graph=True)[0] for z in logits]))
        return torch.stack(total).mean(dim=0) * (volumes - blank)

    def _prompts(self, network: PG3D, volumes: Tensor, batch: Sequence[Inputs]) -> tuple[Tensor | None, Tensor | None]:
        """The class averages and the prompts, each (case, sequence, prompted class, 2, k, j, i)."""
        averages, prompts, prompted = [], [], network.prompted.tolist()
        for atlas, volume in zip(network.atlases, volumes.unbind(1), strict=False):
            assert isinstance(atlas, Atlas)
            averages.append(atlas.averages(volume, atlas.poses(volume), prompted))
            spatial = atlas.prompts(averages[-1])[:, :, 0]
            for (case, inputs), (number, label) in product(enumerate(batch), enumerate(prompted)):
                if (corrected := inputs.hints.get(self.model.classes[label])) is not None:
                    spatial[case, number] = torch.from_numpy(corrected)
            prompts.append(atlas.with_anatomy(spatial, averages[-1]))
        return (torch.stack(averages, dim=1), torch.stack(prompts, dim=1)) if prompts else (None, None)

    def _readings(
        self, network: PG3D, volumes: Tensor, present: Tensor, prompts: Tensor | None
    ) -> tuple[Reading, Reading]:
        """Their batch holds each view of all the cases in turn."""
        views = prediction_views(network.symmetries)
        seen, given = (
            None if each is None else torch.cat([view.of(each) for view in views]) for each in (volumes, prompts)
        )
        with self.compute.autocast():
            return network(seen, present.repeat(len(views), 1), given)

    def _placed(self, network: PG3D, values: Tensor) -> Tensor:
        """From each view's patches to (sequence, prompted class, k, j, i)."""
        views, shape = prediction_views(network.symmetries), self.model.crops.shape
        patches = torch.stack(
            [v.undone(each.unflatten(3, network.encoder.grid[1:])) for v, each in zip(views, values, strict=True)]
        )
        return functional.interpolate(patches.mean(dim=0), shape, mode="trilinear")

    def _by_class(self, network: PG3D, values: Tensor) -> Tensor:
        """Along the first axis. One logit between two classes counts half for the one and half against the other."""
        if len(values) > 1:
            return values
        return torch.cat([values / 2 * (1 if label == network.prompted[0] else -1) for label in range(2)])


ENSEMBLE = PG3DEnsemble
