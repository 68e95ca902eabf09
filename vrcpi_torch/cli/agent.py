"""An agent from the words of a command line."""

from vrcpi_torch.agent import VRCPI
from vrcpi_torch.cli.compose import compose_config
from vrcpi_torch.cli.words import parse
from vrcpi_torch.envs.source import EnvLike


def make_agent(*words: str, env: EnvLike | None = None) -> VRCPI:
    """What `train.py` builds from the same words. An object or a function is given as `env`."""
    return VRCPI(env, config=compose_config(parse(words)))
