"""Opening the checkpoint that a command's words name."""

from collections.abc import Sequence
from typing import TypeVar

from vrcpi_torch.checkpoints.trust import require_trust
from vrcpi_torch.cli.options import CheckpointOptions
from vrcpi_torch.cli.words import names_in, parse
from vrcpi_torch.envs.source import EnvSource
from vrcpi_torch.errors import UsageError
from vrcpi_torch.policy import Policy, load_policy

Options = TypeVar("Options", bound=CheckpointOptions)


class Opened:
    """The policy with the words' `env.*` settings, and a guarded way to its environment."""

    def __init__(self, options: CheckpointOptions, words: Sequence[str]) -> None:
        if options.checkpoint is None:
            raise UsageError(
                "Name a checkpoint file or a run's folder, as in checkpoint=runs/NAME."
            )
        self._trust = options.trust or names_in(words)
        self.policy: Policy = load_policy(options.checkpoint, trust=self._trust)
        changes = {key: value for key, value in parse(words).items() if key.startswith("env.")}
        if options.env:
            changes["env.id"] = options.env
        self.policy.config = self.policy.config.with_values(changes)

    def source(self, restarts: bool = False) -> EnvSource:
        source = EnvSource(self.policy.config.env)
        source = source if restarts else source.without_restarts()
        require_trust(source.user_names(), self._trust)
        return source


def read_options(kind: type[Options], words: Sequence[str]) -> Options:
    """`env.*` is for the environment, and `oracle=` only repeats a name."""
    values = parse(words).items()
    return kind.from_dict({k: v for k, v in values if k != "oracle" and not k.startswith("env.")})
