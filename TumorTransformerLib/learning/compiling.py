"""torch.compile, where it wins back the minute or two that it takes."""

import torch

from ..models.network import Network
from .devices import Compute, first_line

# At a few milliseconds a case, of which compiling saves a part.
LEAST_CASES = 30_000


def compiling_pays(compute: Compute, cases_seen: int) -> bool:
    """For a training that takes this many cases through a whole ViT."""
    return compute.device.type == "cuda" and cases_seen >= LEAST_CASES


def compile_parts(network: Network) -> None:
    """Nothing is compiled, and so nothing can fail, until the network is called."""
    for part in network.hot_parts():
        part.forward = torch.compile(part.forward)  # type: ignore[method-assign]


def restore_parts(network: Network) -> None:
    for part in network.hot_parts():
        vars(part).pop("forward", None)


def compiler_fault(device: torch.device) -> str | None:
    """Why nothing can be compiled for this device, if so. It takes some seconds."""
    try:
        torch.compile(lambda values: 2 * values + 1)(torch.ones(2, device=device))
    except Exception as error:  # a missing or broken compiler may raise anything
        return first_line(error)
    return None
