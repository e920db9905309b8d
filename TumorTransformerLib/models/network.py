"""What the trainer and the saved model need of any network."""

from torch import Tensor, nn


class Network(nn.Module):
    shared: tuple[str, ...] = ()
    """Prefixes of frozen weights that all folds share, and that are stored once."""

    def own_state(self) -> dict[str, Tensor]:
        return {name: value for name, value in self.state_dict().items() if not name.startswith(self.shared)}

    def load_own_state(self, state: dict[str, Tensor]) -> None:
        shared = {name: value for name, value in self.state_dict().items() if name.startswith(self.shared)}
        self.load_state_dict(shared | state)
