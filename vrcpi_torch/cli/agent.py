"""An agent from the words of a command line."""

from vrcpi_torch.agent import VRCPI
from vrcpi_torch.cli.compose import compose_config
from vrcpi_torch.cli.words import parse
from vrcpi_torch.config.keywords import name_of
from vrcpi_torch.data.states import UserEncoder
from vrcpi_torch.envs.source import EnvLike


def make_agent(
    *words: str, env: EnvLike | None = None, encoder: UserEncoder | None = None
) -> VRCPI:
    """The agent that `vrcpi train` would build from the same words, such as `"env=CartPole"`.

    Give an environment or an encoder that has no name as `env` or `encoder`.
    """
    named = {"encoder": name_of(encoder)} if encoder is not None else {}
    return VRCPI(env, encoder=encoder, config=compose_config(parse(words) | named))
