"""The BI-RADS model's examples. Depth and shadowing are findings, so no view is upside down, and few are turned."""

from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import generalized_box_iou_loss

from ...errors import InputError
from ...models import chance
from ...models.birads.boxes import WHOLE, bounds, cut, window_around
from ...models.birads.decoder import Verdict, category_loss
from ...models.birads.published import SIDE, OneLook
from ...models.birads.two_looks import FINE, FrozenEncoder, TwoLooks, unfolded
from ...models.network import Network
from ...models.transfers import sent
from ...progress import Listener
from ...study.prepared import PreparedCase
from ..cohorts import CohortArrays
from ..devices import Compute
from ..frozen import encoder_name, for_inference, shared_encoder
from ..methods import Course
from ..plan import Plan, scale_steps
from ..trainer import Lesson
from .probe import fit_probe

# Raise this whenever tokens are computed differently, so that no stale one is reused.
TOKEN_METHOD = 1
_L1_WEIGHT, _OVERLAP_WEIGHT = 5.0, 2.0
# A large cohort is varied enough with fewer views.
_MOST_VIEWS, _VIEWS_IN_ALL = 8, 4000
# As shares of the window, and as a logarithm. The second look's are like the first look's errors.
_FIRST_SHIFT, _FIRST_ZOOM, _SECOND_SHIFT, _SECOND_ZOOM = 0.06, 0.15, 0.07, 0.2
_SIZE_ERROR = 0.15
_PROBED_CASES = 20_000


class BiradsCourse(Course):
    def __init__(self, plan: Plan, model_folder: Path, compute: Compute, listener: Listener) -> None:
        super().__init__(plan, model_folder, compute, listener)
        self._ordered = scale_steps(plan.classes) is not None
        self._boxed = np.array([case.findings.box is not None for case in plan.cases])
        if not self._boxed.all():
            listener(f"{(~self._boxed).sum()} cases have no mask or box. They are scored, but not trained on.")
        self._malignant = torch.tensor(
            [np.nan if case.malignant is None else float(case.malignant) for case in plan.cases]
        )
        self._views = int(np.clip(_VIEWS_IN_ALL // len(plan.cases), 1, _MOST_VIEWS))
        if self.config.second_look:
            self._encoder = shared_encoder(FrozenEncoder, self.config, model_folder, compute)

    def start(self, fold: int) -> tuple[Network, Lesson]:
        plan, config = self.plan, self.config
        everyone = plan.folds.training(fold)
        training = everyone[self._boxed[everyone]]
        if unboxed := sorted({*plan.labels[everyone].tolist()} - {*plan.labels[training].tolist()}):
            raise InputError(
                f"One fold has no case of class '{plan.classes[unboxed[0]]}' with a mask or a box to learn from.",
                "Mark those nodules, or leave the class out with `import --classes`.",
            )
        network: OneLook | TwoLooks
        if config.second_look:
            network = TwoLooks(config, self._encoder.channels, self._encoder.grid, len(plan.classes))
            self._fit_closed_forms(network.to(self.compute.device).eval(), training)
            loss = partial(self._two_looks_loss, network)
        else:
            (network := OneLook(config, len(plan.classes))).load_pretrained()
            loss = partial(self._one_look_loss, network, self.crops)
        network.knows_pathology.fill_(len({plan.cases[index].malignant for index in training} - {None}) == 2)
        return network, Lesson(training, plan.labels[training], loss, not config.second_look)

    def _one_look_loss(self, network: OneLook, crops: CohortArrays, indices: Tensor) -> Tensor:
        windows = _jittered(torch.tensor([WHOLE] * len(indices)), _FIRST_SHIFT, _FIRST_ZOOM)
        seen = cut(crops.take(indices)[:, :, 0], windows, SIDE, self.turns(len(indices)))
        with self.compute.autocast():
            verdict = network(seen[:, :1])
        true = bounds(seen[:, 1] > 0.5)
        found = verdict.boxes.take_along_dim(self.labels(indices)[:, None, None], dim=1)[:, 0]
        boxes = _L1_WEIGHT * functional.l1_loss(found, true) + _OVERLAP_WEIGHT * generalized_box_iou_loss(
            found, true, "mean"
        )
        return boxes + self._verdict_loss(verdict, indices)

    def _two_looks_loss(self, network: TwoLooks, indices: Tensor) -> Tensor:
        loss = torch.zeros((), device=self.compute.device)
        for look, outliner in enumerate((network.finder, network.outliner)):
            tokens, masks = self._take(indices, look, chance.below(self._views, len(indices)))
            with self.compute.autocast():
                features, pixels = network.split(tokens)
                logits = outliner(features, pixels)
            overlap = (2 * (logits.sigmoid() * masks).sum(dim=(1, 2)) + 1) / (
                (logits.sigmoid() + masks).sum(dim=(1, 2)) + 1
            )
            loss = loss + functional.binary_cross_entropy_with_logits(logits, masks) + 1 - overlap.mean()
        return loss

    def _verdict_loss(self, verdict: Verdict, indices: Tensor) -> Tensor:
        smoothing, malignant = self.schedule.label_smoothing, sent(self._malignant[indices], self.compute.device)
        targets = malignant.nan_to_num() * (1 - smoothing) + smoothing / 2
        outcome = functional.binary_cross_entropy_with_logits(verdict.malignancy, targets, malignant.isfinite().float())
        return outcome + category_loss(verdict.logits, self.labels(indices), self._ordered, smoothing)

    def _take(self, indices: Tensor, look: int, views: Tensor) -> tuple[Tensor, Tensor]:
        """Tokens, and the true outline."""
        stored = self._tokens.take(indices, torch.full_like(indices, look), views)
        return stored[..., : -(FINE**2)].to(self.compute.dtype), unfolded(stored[..., -(FINE**2) :].float())[:, 0]

    def _fit_closed_forms(self, network: TwoLooks, training: np.ndarray) -> None:
        plan, views = self.plan, torch.arange(self._views)
        # Rare classes first, so that the limit costs none its cases.
        rank = np.zeros(len(training))
        for label in np.unique(plan.labels[training]):
            rank[plan.labels[training] == label] = torch.randperm(int((plan.labels[training] == label).sum())).numpy()
        cases = training[np.argsort(rank, kind="stable")[:_PROBED_CASES]]
        sample = torch.cat(
            [
                self._take(torch.tensor(cases[:64]), look, torch.zeros(len(cases[:64]), dtype=torch.long))[0]
                for look in range(2)
            ]
        )
        network.spread[:], network.centre[:] = torch.std_mean(
            sample[..., : len(network.centre)].flatten(0, 1).float(), dim=0
        )
        network.spread += 1e-3
        pooled = []
        for case in cases:
            looks = [self._take(torch.full_like(views, case), look, views) for look in range(2)]
            features = torch.stack([network.split(tokens.float())[0] for tokens, _ in looks], dim=1)
            boxes = torch.stack(
                [bounds(masks >= masks.amax(dim=(1, 2), keepdim=True) / 2) for _, masks in looks], dim=1
            )
            own = plan.cases[case]
            sizes = np.ptp(np.reshape(own.findings.box or (), (2, 2)), axis=0) / own.crop_grid.size_mm[:0:-1]
            found = (torch.tensor(sizes).float() * (_SIZE_ERROR * torch.randn(len(views), 2)).exp()).to(boxes.device)
            pooled.append(network.describe(features, boxes, found).cpu().numpy())
        fitted = fit_probe(
            np.stack(pooled),
            plan.labels[cases],
            self._malignant[cases].numpy(),
            plan.folds.patients[cases],
            self._ordered,
        )
        for parameter, values in zip((network.probe.weight, network.probe.bias), fitted, strict=True):
            parameter[: len(values)] = torch.from_numpy(values)

    @cached_property
    def _tokens(self) -> CohortArrays:
        plan, compute = self.plan, self.compute
        name = encoder_name(self._encoder, TOKEN_METHOD, self._views, self.schedule.rotation_degrees, compute.dtype)
        encode = partial(self._encode, for_inference(self._encoder, compute))
        return CohortArrays.of_tokens(plan.prepared, plan.cases, name, encode, compute, self.listener)

    def _encode(self, encoder: FrozenEncoder, case: PreparedCase) -> Tensor:
        """(look, view, token, channel), with the true outline in the last channels. The first views are plain."""
        picture = torch.from_numpy(self.plan.prepared.arrays(case))[None, :, 0].to(self.compute.device)
        plain = torch.tensor(WHOLE), window_around(bounds(picture[0, 1].cpu() >= picture[0, 1].max().item() / 2))
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(int(case.key[:8], 16))
            windows = torch.cat(
                [
                    torch.cat([window[None], _jittered(window.expand(self._views - 1, 4), *amounts)])
                    for window, amounts in zip(
                        plain, ((_FIRST_SHIFT, _FIRST_ZOOM), (_SECOND_SHIFT, _SECOND_ZOOM)), strict=True
                    )
                ]
            )
            varied = (torch.arange(len(windows)) % self._views > 0).float()
            seen = cut(
                picture.expand(len(windows), -1, -1, -1), windows, encoder.side, self.turns(len(windows)) * varied
            )
            gammas = (0.2 * torch.randn(len(windows)) * varied).exp().view(-1, 1, 1, 1).to(seen.device)
        return torch.cat([encoder(seen[:, :1] ** gammas), encoder.folded(seen[:, 1:])], dim=2).unflatten(0, (2, -1))


def _jittered(windows: Tensor, shift: float, zoom: float) -> Tensor:
    """Moved, zoomed, and mirrored left to right half the time."""
    sizes = windows[:, 2:] - windows[:, :2]
    centres = (windows[:, 2:] + windows[:, :2]) / 2 + shift * sizes * chance.normal(len(windows), 2)
    half = sizes / 2 * (zoom * chance.normal(len(windows), 1)).exp()
    half[:, 0] *= torch.where(chance.uniform(len(windows)) < 0.5, -1, 1)
    return torch.cat([centres - half, centres + half], dim=1)


COURSE = BiradsCourse
