"""Every setting: its type, default, range and meaning. The files in `conf/` only override these."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Self, TypeVar

from vrcpi_torch.config.validation import NOT_NEGATIVE, POSITIVE, Section, overridden, setting
from vrcpi_torch.errors import UsageError, suggestion

P = TypeVar("P", bound="PartConfig")


@dataclass(frozen=True)
class EnvConfig(Section):
    prefix = "env."
    id: str | None = setting(None, "A Gymnasium id, or `module:Id`. Set by `env=`.")
    kwargs: dict[str, Any] = setting({}, "Keyword arguments for `gymnasium.make`.")
    wrappers: list[Any] = setting(
        [],
        "Wrappers, innermost first: a name in `gymnasium.wrappers`, `module:Class`, or a mapping "
        "of `name` and the wrapper's keyword arguments.",
    )
    count: int = setting(8, "Environments stepped side by side.", POSITIVE)
    backend: Literal["local", "subprocess", "envpool", "ray"] = setting(
        "local", "Where they run: `local` (this process), `subprocess`, `envpool` or `ray`."
    )
    workers: int | None = setting(
        None, "Processes or threads of the other back ends. Default: one a core.", POSITIVE
    )
    max_steps: int | None = setting(
        None, "Time limit of an episode. Default: the environment's own, or else 10,000.", POSITIVE
    )
    masks: bool = setting(True, "Use the environment's action masks, if it has any.")
    grid: int = setting(5, "Points along each axis of a Box action space.", "[2, inf)")
    restart_options: dict[str, Any] | None = setting(
        None, "μ-reset: the `options` of `reset` in training. Evaluation passes none."
    )
    restart: str | None = setting(
        None,
        "μ-reset: `module:function`, called as `function(env, rng)` after each `reset` in "
        "training. It returns `(observation, info)`.",
    )


@dataclass(frozen=True)
class AlgoConfig(Section):
    prefix = "algo."
    gamma: float = setting(0.995, "γ, the discount.", "[0, 1)")
    eta: float = setting(0.2, "η, the weight with which each new policy joins.", "(0, 1]")
    lam: float = setting(
        0.04, "λ. The dataset decays by 1 − max(λ, 1/t) each iteration; 1 gives CPI.", "(0, 1]"
    )
    hessian: bool = setting(True, "The Hessian term. Without it, what remains is momentum.")
    floor: float = setting(0.015, "The share of every probability that is uniform.", "[0, 1]")
    prune: float = setting(
        0.05, "Total weight of the oldest components that the mixture may drop.", "[0, 0.5]"
    )
    capacity: int = setting(50_000, "Rows in the dataset. Past it, the oldest go.", POSITIVE)
    option: Literal[1, 2] = setting(
        2,
        "What is returned. 1: the policy with the least Â_t between T/2 and T, where learning "
        "ends. 2: the latest policy.",
    )
    horizon: int | None = setting(
        None, "T, in iterations, for Option 1 and the theorems' schedules.", POSITIVE
    )
    schedule: Literal["constant", "local", "global"] = setting(
        "constant",
        "`local` divides η and λ by T^(2/3), as in Theorem 16; `global` multiplies them by "
        "(1 + ln T)/T, as in Theorem 17. Without a horizon, t stands for T.",
    )
    warmup: float = setting(
        1.0, "The schedules count T in units of this many iterations, and start at 1.", "[1, inf)"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.option == 1 and self.horizon is None:
            raise UsageError("Option 1 chooses between T/2 and T. Give T as algo.horizon.")

    @property
    def variant(self) -> str:
        """The `algo=` that these settings amount to."""
        return "cpi" if self.lam == 1 else "vrcpi" if self.hessian else "momentum"


@dataclass(frozen=True)
class PartConfig(Section):
    name: str = ""
    implies: ClassVar[dict[str, Any]] = {}  # defaults of other sections that suit this part better


@dataclass(frozen=True)
class EstimatorConfig(PartConfig):
    prefix = "estimator."


@dataclass(frozen=True)
class QFunctionConfig(EstimatorConfig):
    """What the estimators with a critic share."""

    width: int = setting(64, "Units in each of the critic's two hidden layers.", POSITIVE)
    updates: int = setting(36, "Gradient steps of the critic each iteration.", POSITIVE)
    rounds: int = setting(
        3, "Sets of fresh targets that share those steps evenly, rounded up.", POSITIVE
    )
    batch: int = setting(128, "Transitions in each of those steps.", POSITIVE)
    lr: float = setting(6.5e-3, "The critic's learning rate at the start.", POSITIVE)
    lr_halved_after: int = setting(
        80, "Iterations until that rate has halved. It falls as 1/t, to a twentieth.", POSITIVE
    )
    weight_decay: float = setting(0.0, "Decoupled, as in AdamW.", "[0, 1]")
    momentum: float = setting(0.3, "Adam's β₁.", "[0, 1)")
    averaged_over: int = setting(
        1, "With `critic`: iterations over which the labels' weights are averaged.", POSITIVE
    )
    trace: float = setting(1.0, "Retrace's λ: 0 gives one-step targets.", "[0, 1]")
    advantage_trace: float | None = setting(
        None, "A lower λ, for less noisy second targets that train only the advantages.", "[0, 1]"
    )
    window: int = setting(16, "Steps over which a target is traced.", POSITIVE)
    recency: float = setting(2.0, "Above 1, replay favours recent transitions.", "[1, inf)")
    stem: Literal["pooled", "plain"] = setting("pooled", "As `oracle.stem`, for the critic.")


@dataclass(frozen=True)
class CriticConfig(QFunctionConfig):
    name: str = "critic"
    block: int = setting(32, "Steps in each environment each iteration.", POSITIVE)
    clip: float = setting(
        1.0, "Bound on the Hessian part of a state's weight, in units of λ.", "[0, 1]"
    )
    curiosity: float = setting(
        0.5,
        "Bonus for rare states, in units of the reward. It fades once rewards tell policies apart.",
        NOT_NEGATIVE,
    )


@dataclass(frozen=True)
class TrajectoryConfig(QFunctionConfig):
    name: str = "trajectory"
    implies: ClassVar = {"algo.gamma": 0.98, "algo.eta": 0.05, "algo.lam": 0.3, "algo.prune": 0.03}
    episodes: int = setting(8, "Whole episodes each iteration.", POSITIVE)
    critic: bool = setting(True, "Use a learnt Q as a control variate, and past time limits.")


@dataclass(frozen=True)
class PaperConfig(EstimatorConfig):
    name: str = "paper"
    implies: ClassVar = {
        "algo.gamma": 0.9,
        "algo.eta": 0.03,
        "algo.lam": 0.05,
        "algo.prune": 0.05,
        "algo.capacity": 200_000,
        "env.count": 128,
    }
    samples: int = setting(
        512, "Q-samples, and as many H-samples, each iteration. 1 is Algorithm 1.", POSITIVE
    )


@dataclass(frozen=True)
class OracleConfig(PartConfig):
    prefix = "oracle."

    def user_names(self) -> list[str]:
        return [self.name] if ":" in self.name else []


@dataclass(frozen=True)
class NeuralConfig(OracleConfig):
    name: str = "neural"  # conv for images, and otherwise mlp
    width: int = setting(32, "Units in each of the policy's two hidden layers.", POSITIVE)
    updates: int = setting(8, "Gradient steps in each call.", POSITIVE)
    batch: int = setting(128, "Rows in each of those steps.", POSITIVE)
    lr: float = setting(8e-3, "The learning rate at the start.", POSITIVE)
    lr_halved_after: int = setting(120, "Calls until that rate has halved.", POSITIVE)
    weight_decay: float = setting(0.0, "Decoupled, as in AdamW.", "[0, 1]")
    momentum: float = setting(0.3, "Adam's β₁.", "[0, 1)")
    averaged_over: int = setting(1, "Calls over which the answer's weights are averaged.", POSITIVE)
    tau: float = setting(
        0.3,
        "τ, an entropy bonus in units of the mean gain. 0 is the paper's oracle.",
        NOT_NEGATIVE,
    )
    tau_cools_over: int = setting(
        200,
        "Calls until the answer's temperature is τ/2. Its logits are multiplied by 1 + calls/this, "
        "up to 30.",
        POSITIVE,
    )
    stem: Literal["pooled", "plain"] = setting(
        "pooled",
        "For images under 36 pixels a side. `plain` is MinAtar's convolution; `pooled` has twice "
        "the channels, adds each one's maximum, and normalises.",
    )


@dataclass(frozen=True)
class TabularConfig(OracleConfig):
    name: str = "tabular"


@dataclass(frozen=True)
class TreeConfig(OracleConfig):
    name: str = "tree"
    implies: ClassVar = {"algo.eta": 0.07, "algo.lam": 0.05, "algo.prune": 0.03}
    depth: int = setting(5, "The most splits between a tree's root and a leaf.", "[1, 14]")
    rows: int = setting(1024, "Rows drawn from the dataset for each tree.", POSITIVE)
    leaf_rows: int = setting(8, "The fewest of those rows in a leaf.", POSITIVE)


@dataclass(frozen=True)
class CustomOracleConfig(OracleConfig):
    options: dict[str, Any] = setting({}, "Settings of your own oracle, `oracle=module:Class`.")


@dataclass(frozen=True)
class EvaluationConfig(Section):
    prefix = "evaluation."
    every: int | None = setting(
        None, "Steps between evaluations. Default: a fifth of the run.", POSITIVE
    )
    episodes: int = setting(
        10, "Greedy episodes, and as many stochastic ones. 0 switches it off.", NOT_NEGATIVE
    )
    video: bool = setting(False, "Put a clip of the policy in TensorBoard when the run ends.")


ESTIMATORS = {kind.name: kind for kind in (CriticConfig, TrajectoryConfig, PaperConfig)}
ORACLES = {kind.name: kind for kind in (NeuralConfig, TabularConfig, TreeConfig)}
ORACLES |= {"mlp": NeuralConfig, "conv": NeuralConfig}


@dataclass(frozen=True)
class Config(Section):
    seed: int = setting(0, "Decides every random number of a run.", NOT_NEGATIVE)
    steps: int = setting(100_000, "Environment steps in the whole run.", POSITIVE)
    run_dir: str | None = setting(None, "The run's folder. Default: a new one under `runs/`.")
    checkpoint_every: int | None = setting(
        None, "Steps between checkpoints. Default: about every 30 seconds.", POSITIVE
    )
    target_return: float | None = setting(None, "Stop once an evaluation reaches this return.")
    max_seconds: float | None = setting(None, "Stop after this long, and save.", POSITIVE)
    threads: int = setting(1, "Threads for torch. Small networks are fastest on one.", POSITIVE)
    device: Literal["auto", "cpu", "cuda"] = setting(
        "auto", "Where to learn: `cpu`, `cuda`, or `auto`, which takes a GPU for large networks."
    )
    env: EnvConfig = field(default_factory=EnvConfig)
    algo: AlgoConfig = field(default_factory=AlgoConfig)
    estimator: EstimatorConfig = field(default_factory=CriticConfig)
    oracle: OracleConfig = field(default_factory=NeuralConfig)
    evaluation: EvaluationConfig = field(default_factory=EvaluationConfig)

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.estimator, TrajectoryConfig) and self.algo.floor == 0:
            raise UsageError("Whole-episode estimates divide by π(a|s). Set algo.floor above 0.")
        if self.target_return is not None and not self.evaluation.episodes:
            raise UsageError(
                "target_return is judged by evaluations. Set evaluation.episodes above 0."
            )

    def flat(self) -> dict[str, Any]:
        """Every setting by its dotted key."""
        nested = self.to_dict()
        sections = {name: nested.pop(name) for name in SECTIONS}
        return nested | {
            f"{name}.{k}": v for name, part in sections.items() for k, v in part.items()
        }

    def with_values(self, values: Mapping[str, Any]) -> Self:
        """A copy with these settings changed, as in `{"algo.eta": 0.1}`."""
        return self.from_dict(overridden(self.to_dict(), values))

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        for name in SECTIONS:
            if not isinstance(values.get(name, {}), Mapping):
                raise UsageError(f"{name} is a group of settings. Set them as {name}.KEY=VALUE.")
        name = values.get("estimator", {}).get("name", CriticConfig.name)
        estimator = _choose("estimator", name, ESTIMATORS)
        name = values.get("oracle", {}).get("name", NeuralConfig.name)
        oracle = CustomOracleConfig if ":" in str(name) else _choose("oracle", name, ORACLES)
        implied = overridden({}, oracle.implies | estimator.implies)
        kinds = SECTIONS | {"estimator": estimator, "oracle": oracle}
        built = {
            name: kind.from_dict({**implied.get(name, {}), **values.get(name, {})})
            for name, kind in kinds.items()
        }
        return super().from_dict({**values, **built})


SECTIONS: dict[str, type[Section]] = {
    "env": EnvConfig,
    "algo": AlgoConfig,
    "estimator": EstimatorConfig,
    "oracle": OracleConfig,
    "evaluation": EvaluationConfig,
}


def _choose(group: str, name: Any, kinds: Mapping[str, type[P]]) -> type[P]:
    if str(name) not in kinds:
        raise UsageError(f"There is no {group} {name!r}. {suggestion(str(name), kinds)}")
    return kinds[name]


# What learning does not depend on, so that a resumed run may change it.
ADJUSTABLE = (
    *("steps", "run_dir", "checkpoint_every", "target_return", "max_seconds", "device"),
    *("env.backend", "env.workers", "evaluation."),
)


def frozen(config: Config) -> dict[str, Any]:
    """The settings that decide which run this is."""
    return {key: value for key, value in config.flat().items() if not key.startswith(ADJUSTABLE)}


def frozen_changes(before: Config, after: Config) -> list[str]:
    old = frozen(before)
    return [key for key, value in frozen(after).items() if old.get(key) != value]
