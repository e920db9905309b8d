"""PG3D-ViT's examples: each crop with prompts made from its fold's other training patients."""

import math
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ...errors import InputError
from ...models.pg3d.atlas import LEAST_PATIENTS, Atlas
from ...models.pg3d.network import PG3D
from ...progress import Listener, Stage
from ..cohorts import CohortArrays
from ..devices import Compute
from ..methods import Course
from ..plan import Plan
from ..trainer import Lesson
from .pretraining import pretrained_encoder
from .prompting import fit_atlas
from .views import Symmetry, augmented, find_symmetries, signal, symmetry_group

# Symmetries are found from one batch of cases, which must fit a small GPU.
_SYMMETRY_CASES, _SYMMETRY_VOXELS = 256, 2**27
_MANY_VIEWS = 8


class PG3DCourse(Course):
    def __init__(self, plan: Plan, model_folder: Path, compute: Compute, listener: Listener) -> None:
        super().__init__(plan, model_folder, compute, listener)
        config = self.config
        if config.references == "patients" and config.prompt != "none":
            if not config.keep_patients:
                raise InputError(
                    f"This recipe stores the images of up to {config.drawn} patients a class in the model, to prompt "
                    "new cases. Whoever gets the model gets those images.",
                    "To allow that, add the setting keep_patients=true. Or set references=averages.",
                )
            listener("This model will hold patients' images. Pass it on only as you would their scans.")

    def start(self, fold: int) -> tuple[PG3D, Lesson]:
        plan, config, training = self.plan, self.config, self.plan.folds.training(fold)
        network = PG3D(config, plan.prepared.settings, len(plan.prepared.sequences), len(plan.classes))
        if config.encoder:
            network.encoder.load_imagenet(config.encoder)
        elif config.pretraining == "mae":
            seen = [*(plan.cases[index] for index in training), *plan.unlabelled(fold)]
            network.encoder.load_state_dict(
                pretrained_encoder(plan.prepared, seen, plan.recipe, self.compute, self.listener)
            )
        if len(plan.classes) == 2:
            network.prompted[0] = 1 - int(np.bincount(plan.labels[training]).argmax())
        sides = torch.tensor(
            np.median([plan.cases[index].crop_grid.size_mm[::-1] for index in training], axis=0)
        ).float()
        if config.symmetry == "found":
            voxels = len(plan.prepared.sequences) * math.prod(plan.prepared.settings.shape)
            most = int(np.clip(_SYMMETRY_VOXELS // voxels, 16, _SYMMETRY_CASES))
            some = training[torch.randperm(len(training))[:most].numpy()]
            network.symmetries.copy_(find_symmetries(self._volumes(some), sides))
        network.to(self.compute.device)
        prompts = self._training_prompts(network, training, sides) if network.atlases else None
        loss = partial(self._loss, network, prompts, group := symmetry_group(network.symmetries))
        epochs = config.symmetric_epochs * (len(group) >= _MANY_VIEWS)
        return network, Lesson(training, plan.labels[training], loss, not config.stem, epochs)

    def _volumes(self, indices: np.ndarray | Tensor) -> Tensor:
        return signal(self.crops.take(torch.as_tensor(indices)), self.plan.prepared.settings)

    def _training_prompts(self, network: PG3D, training: np.ndarray, sides: Tensor) -> CohortArrays:
        plan = self.plan
        shape = (len(plan.cases), len(network.atlases), len(network.prompted), 2, *plan.prepared.settings.shape)
        # On disk, in a file without a name, since there may be more than memory holds. /tmp may be memory.
        with tempfile.TemporaryFile(dir=plan.prepared.folder) as file:
            prompts = np.memmap(file, np.float16, "w+", shape=shape)
        stage = Stage(self.listener, "Making prompts", int(self.present[training].sum()))
        for sequence, atlas in enumerate(network.atlases):
            assert isinstance(atlas, Atlas)
            atlas.sides.copy_(sides)
            own = training[self.present[training, sequence].numpy()]

            def read(positions: np.ndarray, own: np.ndarray = own, sequence: int = sequence) -> Tensor:
                return self._volumes(own[positions])[:, sequence]

            for positions, batch in fit_atlas(
                atlas, read, plan.labels[own], plan.folds.patients[own], network.prompted.tolist()
            ):
                prompts[own[positions], sequence] = batch.cpu().numpy()
                for _ in positions:
                    stage.advance()
            if len(atlas.labels[atlas.labels >= 0].unique()) < len(plan.classes):
                self.listener(f"A class with fewer than {LEAST_PATIENTS} training patients gets no prompt.")
        return CohortArrays(prompts.__getitem__, len(prompts), self.compute)

    def _loss(self, network: PG3D, prompts: CohortArrays | None, group: list[Symmetry], indices: Tensor) -> Tensor:
        schedule, volumes = self.schedule, self._volumes(indices)
        count, given = volumes.shape[1], None if prompts is None else prompts.take(indices)
        stack = volumes if given is None else torch.cat([volumes, given.flatten(1, 3)], dim=1)
        stack = augmented(stack, count, group, schedule.rotation_degrees, network.config.zoom)
        present = self.thinned(indices)
        with self.compute.autocast():
            readings = network(stack[:, :count], present, None if given is None else stack[:, count:].view(given.shape))
        truth = (self.labels(indices)[:, None] == network.prompted).float()
        truth = truth + schedule.label_smoothing * (0.5 - truth)
        return torch.stack([functional.binary_cross_entropy_with_logits(r.logits, truth) for r in readings]).mean()


COURSE = PG3DCourse
