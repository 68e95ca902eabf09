"""All the settings of a run, and the layers that they come from.

From the lowest: a field's default, what the spaces suggest, what the oracle implies, what the
estimator implies, and what was given.
"""

from collections.abc import Mapping
from dataclasses import field, replace
from typing import Any, Literal, Self

from vrcpi_torch.config.parts import (
    GRADIENT_SETTINGS,
    PARTS,
    CriticConfig,
    EstimatorConfig,
    NeuralConfig,
    OptimiserConfig,
    OracleConfig,
    TrajectoryConfig,
    part_named,
)
from vrcpi_torch.config.sections import AlgoConfig, EnvConfig, EvaluationConfig
from vrcpi_torch.config.validation import (
    NOT_NEGATIVE,
    POSITIVE,
    Section,
    overridden,
    require_known,
    setting,
    unlisted,
)
from vrcpi_torch.errors import UsageError

SECTIONS = ("env", "algo", "estimator", "oracle", "evaluation")


class Config(Section):
    seed: int = setting(0, "The seed decides every random number of a run.", NOT_NEGATIVE)
    steps: int = setting(100_000, "The whole run takes this many environment steps.", POSITIVE)
    memory: bool = setting(
        False, "The policy also sees a summary of its episode's earlier observations and actions."
    )
    run_dir: str | None = setting(None, "The run is kept here, or else in a new folder in `runs/`.")
    start_from: str | None = setting(
        None, "The first policy is the one in this run's folder or checkpoint file."
    )
    trust: bool = setting(False, "The modules that `start_from` names may be imported.")
    data: str | None = setting(
        None,
        "These logged steps, an `.npz` file or a local Minari dataset, give the first policy and "
        "feed the critic.",
    )
    checkpoint_every: int | None = setting(
        None, "The run is saved every this many steps, or else about every 30 seconds.", POSITIVE
    )
    target_return: float | None = setting(None, "The run ends when an evaluation reaches this.")
    max_seconds: float | None = setting(None, "The run saves and stops after this long.", POSITIVE)
    threads: int = setting(1, "Torch uses this many. Small networks are fastest on one.", POSITIVE)
    device: Literal["auto", "cpu", "cuda"] = setting(
        "auto", "Learning runs on `cpu` or `cuda`. `auto` takes a GPU for large networks."
    )
    encoder: str | None = setting(
        None, "Your own `module:Class` reads the observations, for the policy and the critic."
    )
    env: EnvConfig = field(default_factory=EnvConfig)
    algo: AlgoConfig = field(default_factory=AlgoConfig)
    estimator: EstimatorConfig = field(default_factory=CriticConfig)
    oracle: OracleConfig = field(default_factory=NeuralConfig)
    evaluation: EvaluationConfig = field(default_factory=EvaluationConfig)
    defaults: Mapping[str, Any] = unlisted({})  # see `with_defaults`
    budget: int | None = unlisted(None)  # a preset's steps, before a part stretches them

    def __post_init__(self) -> None:
        super().__post_init__()
        layers = {**self.defaults, **self.oracle.implies, **self.estimator.implies}
        layers |= {"estimator.finite_horizon": False} if "gamma" in self.algo.given else {}
        layers |= {"oracle.from_critic": False} if self.oracle.given & GRADIENT_SETTINGS else {}
        for name in SECTIONS:
            vars(self)[name] = getattr(self, name).filled(layers)
        if "steps" not in self.given:
            factor = max(self.estimator.steps_factor, self.oracle.steps_factor)
            vars(self)["steps"] = factor * (self.budget or layers.get("steps", Config.steps))

        if self.algo.option == 1 and self.algo.horizon is None:
            raise UsageError("Option 1 chooses between T/2 and T. Give T as algo.horizon.")
        if isinstance(self.estimator, TrajectoryConfig) and self.algo.floor == 0:
            raise UsageError("Whole-episode estimates divide by π(a|s). Set algo.floor above 0.")
        parts = self.oracle, self.estimator if getattr(self.estimator, "critic", True) else None
        if self.encoder and not any(isinstance(part, OptimiserConfig) for part in parts):
            raise UsageError("encoder has no effect without a network. Use oracle=neural.")
        if self.target_return is not None and not self.evaluation.episodes:
            raise UsageError(
                "target_return is judged by evaluations. Set evaluation.episodes above 0."
            )

    def idle(self) -> dict[str, str]:
        idle = {k: v for name in SECTIONS for k, v in getattr(self, name).idle().items()}
        unused, remedy = ("stem", "encoder=null") if self.encoder else ("encoder_lr", "encoder=")
        idle |= {f"{part}.{unused}": remedy for part in PARTS}
        return idle if self.algo.variant == "vrcpi" else idle | {"estimator.clip": "algo=vrcpi"}

    def flat(self) -> dict[str, Any]:
        """Every setting by its dotted key."""
        return flattened(self.to_dict())

    def given_values(self) -> dict[str, Any]:
        """The part of `flat` that a user, a file or a preset gave, and the names of the parts."""
        sections = [self, *(getattr(self, name) for name in SECTIONS)]
        keys = {each.prefix + name for each in sections for name in {*each.given, "name"}}
        return {key: value for key, value in self.flat().items() if key in keys}

    def with_defaults(self, defaults: Mapping[str, Any]) -> Self:
        """A copy in which these, and no earlier call's, stand in for the fields' own defaults.

        They yield to what was given or is implied. Keys that the chosen parts lack are skipped.
        """
        return replace(self, defaults=dict(defaults))

    def with_values(self, values: Mapping[str, Any], allow_idle: bool = False) -> Self:
        """A copy with these settings given, as in `{"algo.eta": 0.1}`.

        Another estimator or oracle keeps those of the given settings that it has too.
        """
        values, now = flattened(values), self.to_dict()
        values = {f"{key}.name" if key in PARTS else key: value for key, value in values.items()}
        for key in values.keys() & SECTIONS:
            raise UsageError(f"{key} is a group of settings. Set them as {key}.KEY=VALUE.")
        nested, changed = overridden(now, values), overridden({}, values)
        kinds: dict[str, type[Section]] = {name: type(getattr(self, name)) for name in SECTIONS}
        kinds |= {group: part_named(group, str(nested[group]["name"])) for group in PARTS}
        inner = (key for kind in kinds.values() for key in kind.known_keys())
        require_known(flattened(changed), [*self._settings(), *inner])
        changes = {name: nested[name] for name in changed}
        for name, kind in kinds.items():
            given = {*getattr(self, name).given, *changed.get(name, ()), "name"} & {*kind.names()}
            changes[name] = kind(given=frozenset(given), **{k: nested[name][k] for k in given})
        config = replace(self, **changes)
        config.refuse_idle(() if allow_idle else values)
        return config

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """What a run has stored is taken as it is, and all of it counts as given."""
        config = cls().with_values(values, allow_idle=is_whole(values))
        return config.with_values(config.flat(), allow_idle=True) if is_whole(values) else config


def is_whole(values: Mapping[str, Any]) -> bool:
    """Whether these are all of a run's settings, as any release has written them."""
    rare = {"checkpoint_every", "threads", "env.restart", "algo.option", "evaluation.video"}
    return {*rare, "estimator.name", "oracle.name"} <= flattened(values).keys()


def flattened(nested: Mapping[Any, Any]) -> dict[str, Any]:
    """With each section's settings under dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        if key in SECTIONS and isinstance(value, Mapping | None):
            flat |= {f"{key}.{name}": each for name, each in (value or {}).items()}
        else:
            flat[str(key)] = value
    return flat
