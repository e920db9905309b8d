"""The baseline's folds."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from ...models.resnet import ResNet18
from ..ensemble import Ensemble, Inputs, Readout, by_case, joined
from ..maps import Maps


class ResNetEnsemble(Ensemble[ResNet18]):
    def blank_network(self) -> ResNet18:
        config = self.model.recipe.network
        return ResNet18(len(self.model.scaling), len(self.model.classes), config.slices, config.side)

    def read(self, batch: Sequence[Inputs], folds: Sequence[int]) -> list[Readout]:
        slices = self.network(folds[0]).slices(joined(batch)[0][:, :-1])
        return [Readout(own) for own in by_case([self.network(fold)(slices) for fold in folds])]

    def maps(self, inputs: Inputs, folds: Sequence[int]) -> Maps:
        """The third stage's features times the gradient of a class's lead. The last stage is too coarse."""
        explained = [_explain(self.network(fold), inputs.crops[:, :-1]) for fold in folds]
        coarse, by_sequence = (torch.stack(parts).mean(dim=0).cpu() for parts in zip(*explained, strict=True))
        evidence = functional.interpolate(coarse[None], self.model.crops.shape, mode="trilinear")[0].numpy()
        looked = abs(evidence).sum(axis=0) + 1e-12
        return Maps(looked / looked.sum(), evidence, by_sequence.numpy())


@torch.enable_grad()
def _explain(network: ResNet18, volumes: Tensor) -> tuple[Tensor, Tensor]:
    """(class, slice, row, column) and (class, sequence)."""
    slices, seen = network.slices(volumes).requires_grad_(), list[Tensor]()
    with network.get_submodule("encoder.layer3").register_forward_hook(lambda *call: seen.append(call[-1])):
        logits = network(slices)[0]
    gradients = [torch.autograd.grad(lead, (seen[0], slices), retain_graph=True) for lead in logits - logits.mean()]
    places = torch.stack([(features * seen[0]).sum(dim=1) for features, _ in gradients])
    shares = torch.stack([(pixels * slices).abs().sum(dim=(0, 1, 3, 4)) for _, pixels in gradients])
    return places.detach(), shares.detach()


ENSEMBLE = ResNetEnsemble
