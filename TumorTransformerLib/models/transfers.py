"""Getting small tensors to a GPU without waiting for it.

A plain copy, or a mask that lives on the GPU, makes Python wait until all queued work is done, and the GPU then idles
while the next is queued. So which cases and sequences take part is decided on the CPU.
"""

from collections.abc import Callable

import torch
from torch import Tensor


def sent(tensor: Tensor, device: torch.device) -> Tensor:
    if device.type == "cuda" and tensor.device.type == "cpu":
        return tensor.contiguous().pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def of_present(encode: Callable[[Tensor], Tensor], values_bs: Tensor, present_bs: Tensor) -> Tensor:
    """Encode the sequences that are present, all in one batch. The others get zeros."""
    values = values_bs.flatten(0, 1)
    if present_bs.all():
        return encode(values).unflatten(0, present_bs.shape)
    rows = sent(present_bs.flatten().nonzero()[:, 0], values.device)
    encoded = encode(values[rows])
    return (
        encoded.new_zeros(len(values), *encoded.shape[1:]).index_copy(0, rows, encoded).unflatten(0, present_bs.shape)
    )
