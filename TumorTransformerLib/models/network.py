"""What the trainer and the saved model need of any network."""

from typing import Any

from timm.models.vision_transformer import Block
from torch import Tensor, nn


class Network(nn.Module):
    shared: tuple[str, ...] = ()
    """Prefixes of frozen weights that all folds share, and that are stored once."""

    def own_state(self) -> dict[str, Tensor]:
        return {name: value for name, value in self.state_dict().items() if not name.startswith(self.shared)}

    def load_own_state(self, state: dict[str, Tensor]) -> None:
        shared = {name: value for name, value in self.state_dict().items() if name.startswith(self.shared)}
        self.load_state_dict(shared | state)


def small_block(width: int, heads: int, mlp_ratio: float, **options: Any) -> Block:
    """For few, narrow tokens. On a CPU, fused attention's backward pass in bf16 takes several times as long."""
    block = Block(width, heads, mlp_ratio, **options)
    block.attn.fused_attn = False
    return block
