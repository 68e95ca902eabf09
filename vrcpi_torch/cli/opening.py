"""Opening the checkpoint that a command's words name."""

from collections.abc import Sequence

from vrcpi_torch.checkpoints.trust import Trust
from vrcpi_torch.cli.options import CheckpointOptions
from vrcpi_torch.cli.words import names_in, parse
from vrcpi_torch.errors import UsageError
from vrcpi_torch.policy import Policy, load_policy


def open_policy(options: CheckpointOptions, words: Sequence[str]) -> tuple[Policy, Trust]:
    """The policy with the words' `env.*` settings, and the names that the words trust."""
    if options.checkpoint is None:
        raise UsageError("Name a checkpoint file or a run's folder, as in checkpoint=runs/NAME.")
    trust = options.trust or names_in(words)
    policy = load_policy(options.checkpoint, trust=trust)
    print(f"Opened {policy.origin}.")
    changes = {key: value for key, value in parse(words).items() if key.startswith("env.")}
    if options.env:
        changes["env.id"] = options.env
    policy.config = policy.config.with_values(changes)
    return policy, trust


def read_options[Options: CheckpointOptions](kind: type[Options], words: Sequence[str]) -> Options:
    """`env.*` is for the environment, and `oracle=` and `encoder=` only repeat a name."""
    values = {k: v for k, v in parse(words).items() if k not in ("oracle", "encoder")}
    return kind.from_dict({k: v for k, v in values.items() if not k.startswith("env.")})
