"""Whether a map shows what the network uses: taking its strongest places away should matter most."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.special import softmax

from ..learning.ensemble import Ensemble, Inputs
from ..learning.maps import Maps
from .intervals import Estimate, Resamples

REMOVED_SHARE = 0.1


@dataclass(frozen=True)
class MapCheck:
    """Mean falls in the probability of the network's own class."""

    cases: int
    strongest: Estimate
    random: Estimate
    difference: Estimate

    @classmethod
    def of(cls, falls: Sequence[tuple[float, float]], patients: np.ndarray) -> "MapCheck":
        resamples, (strongest, random) = Resamples(patients), np.transpose(falls)
        means = (resamples.estimate(resamples.mean(values)) for values in (strongest, random, strongest - random))
        return cls(len(falls), *means)


def removal_falls(
    ensemble: Ensemble, inputs: Inputs, folds: Sequence[int], maps: Maps, before: np.ndarray, seed: int
) -> tuple[float, float]:
    """How far the likeliest of the probabilities `before` falls without its strongest evidence, and without a region
    of the same shape at a random place. Each sequence's median stands in for what is removed."""
    called, seen = int(before.argmax()), ensemble.model.crops.seen
    evidence = maps.evidence[called][seen]
    strongest = np.zeros(evidence.shape, bool)
    count = max(1, int(REMOVED_SHARE * evidence.size))
    strongest.flat[np.argpartition(evidence, -count, axis=None)[-count:]] = True
    featureless = inputs.crops[:, :-1].flatten(2)[..., ::7].float().median(dim=2).values.to(inputs.crops.dtype)

    def fall(region: np.ndarray) -> float:
        removed = np.zeros(inputs.crops.shape[2:], bool)
        removed[seen] = region
        crops = inputs.crops.clone()
        crops[:, :-1, torch.from_numpy(removed).to(crops.device)] = featureless[..., None]
        with torch.inference_mode():
            after = softmax(ensemble.read([replace(inputs, crops=crops)], folds)[0].logits, axis=1).mean(axis=0)
        return float(before[called] - after[called])

    shift = np.random.default_rng(seed).integers(evidence.shape)
    return fall(strongest), fall(np.roll(strongest, shift, (0, 1, 2)))


def randomise(ensemble: Ensemble, fold: int, seed: int = 0) -> None:
    """Shuffle each tensor of what one fold learned. A map that survives this shows the image, and not the model."""
    random, network = torch.Generator().manual_seed(seed), ensemble.network(fold)
    for name, weights in network.named_parameters():
        if not name.startswith(network.shared):
            order = torch.randperm(weights.numel(), generator=random).to(weights.device)
            weights.data.copy_(weights.flatten()[order].view_as(weights))
