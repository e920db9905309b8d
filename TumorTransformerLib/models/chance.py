"""Random numbers for the cases of a batch.

They are drawn on the CPU and for the whole batch, even when only a portion of it is at hand. So a case gets the same
numbers on every device, and however its batch is split between processes or to fit into memory.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from .transfers import sent

_PORTION: ContextVar[tuple[slice, int] | None] = ContextVar("portion", default=None)


@contextmanager
def portion(rows: slice, batch_size: int, generator_state: Tensor) -> Iterator[None]:
    """Each portion of a batch starts from the same state, and so makes the same draws."""
    torch.set_rng_state(generator_state)
    token = _PORTION.set((rows, batch_size))
    try:
        yield
    finally:
        _PORTION.reset(token)


def each_case(draw: Callable[[int], Tensor], cases: int) -> Tensor:
    """`draw` makes as many rows as it is asked for."""
    rows, batch_size = _PORTION.get() or (slice(None), cases)
    return draw(batch_size)[rows]


def uniform(cases: int, *shape: int) -> Tensor:
    return each_case(lambda rows: torch.rand(rows, *shape), cases)


def either_way(cases: int, *shape: int) -> Tensor:
    """Evenly from -1 to 1."""
    return 2 * uniform(cases, *shape) - 1


def normal(cases: int, *shape: int) -> Tensor:
    return each_case(lambda rows: torch.randn(rows, *shape), cases)


def below(limit: int, cases: int, *shape: int) -> Tensor:
    return each_case(lambda rows: torch.randint(limit, (rows, *shape)), cases)


def survivors(rate: float, cases: int, *shape: int) -> Tensor:
    """Dropout's factors."""
    return each_case(lambda rows: functional.dropout(torch.ones(rows, *shape), rate), cases)


class CaseDropout(nn.Module):
    """Stands in for timm's DropPath, which draws on the device."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self._rate = rate

    def forward(self, values: Tensor) -> Tensor:
        if not self.training:
            return values
        return values * sent(survivors(self._rate, len(values), *[1] * (values.ndim - 1)), values.device)
