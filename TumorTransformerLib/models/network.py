"""What the trainer and the saved model need of any network."""

from collections.abc import Callable
from typing import Any

from timm.models.vision_transformer import Block
from torch import Tensor, nn

from ..errors import InputError
from .pretrained import pretrained_weights


class Network(nn.Module):
    shared: tuple[str, ...] = ()
    """Prefixes of frozen weights that all folds share, and that are stored once."""

    def own_state(self) -> dict[str, Tensor]:
        return {name: value for name, value in self.state_dict().items() if not name.startswith(self.shared)}

    def load_own_state(self, state: dict[str, Tensor]) -> None:
        shared = {name: value for name, value in self.state_dict().items() if name.startswith(self.shared)}
        self.load_state_dict(shared | state)

    def hot_parts(self) -> list[nn.Module]:
        """Those worth compiling. They draw no random number, and branch on no tensor's value."""
        return []


def load_pretrained(module: nn.Module, name: str, adapt: Callable[..., dict[str, Tensor]]) -> None:
    """`adapt` is timm's function that fits this family's weights to a module of another size."""
    weights, needed = adapt(pretrained_weights(name), module), module.state_dict()
    if wrong := [key for key, own in needed.items() if key not in weights or weights[key].shape != own.shape]:
        raise InputError(
            f"The weights of {name} do not fit: {wrong[0]} is absent or has another shape.",
            "Check the weights file, and encoder_depth.",
        )
    module.load_state_dict({key: weights[key] for key in needed})


def small_block(width: int, heads: int, mlp_ratio: float, **options: Any) -> Block:
    """For few, narrow tokens. On a CPU, fused attention's backward pass in bf16 takes several times as long."""
    block = Block(width, heads, mlp_ratio, **options)
    block.attn.fused_attn = False
    return block
