"""A saved network's tensors."""

from pathlib import Path

from ..errors import InputError
from ..models.network import Network
from .team import ALONE, Team


def load_weights(network: Network, path: Path, team: Team = ALONE) -> None:
    try:
        network.load_own_state(team.read(path))
    except (RuntimeError, KeyError) as error:
        raise InputError(
            f"{path} does not fit this model's description.", "Copy the whole model folder again."
        ) from error
