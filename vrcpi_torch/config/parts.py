"""The settings of each estimator and each oracle."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from vrcpi_torch.config.validation import NOT_NEGATIVE, POSITIVE, Section, setting
from vrcpi_torch.errors import UsageError, suggestion

LISTED: dict[str, Any] = {"env.grid": 5}  # for the parts that need a table of actions
GRADIENT_SETTINGS = {
    "updates",
    "lr",
    "lr_halved_after",
    "weight_decay",
    "momentum",
    "averaged_over",
}


class PartConfig(Section):
    name: str = ""
    implies: ClassVar[dict[str, Any]] = {}  # defaults of other sections that suit this part better
    steps_factor: ClassVar[int] = 1  # a part that needs more steps stretches the default budget


class OptimiserConfig(Section):
    """A network and its training. The defaults are the critic's."""

    width: int = setting(64, "Each hidden layer has this many units.", POSITIVE)
    layers: int = setting(2, "The network has this many hidden layers.", "[1, 16]")
    updates: int = setting(36, "An iteration takes this many gradient steps.", POSITIVE)
    batch: int = setting(128, "Each gradient step uses this many samples.", POSITIVE)
    lr: float = setting(6.5e-3, "The learning rate starts at this value.", POSITIVE)
    encoder_lr: float | None = setting(
        None, "Your own encoder's rate starts here, or else at `lr` but at most at 3e-4.", POSITIVE
    )
    lr_halved_after: int = setting(
        80, "The rate has halved after this many iterations. It falls to a twentieth.", POSITIVE
    )
    weight_decay: float = setting(0.0, "The weights decay at this rate, as in AdamW.", "[0, 1]")
    momentum: float = setting(0.3, "This is Adam's β₁.", "[0, 1)")
    averaged_over: int = setting(
        1, "The weights that are used are an average over about this many iterations.", POSITIVE
    )
    stem: Literal["fitted", "pooled", "plain"] = setting(
        "pooled",
        "These convolutions read images. `fitted` suits its strides to the image. `plain` and "
        "`pooled` are DQN's from 36 pixels a side, and one layer below that.",
    )


class EstimatorConfig(PartConfig):
    prefix = "estimator."


class QFunctionConfig(OptimiserConfig, EstimatorConfig):
    """What the estimators with a critic share."""

    rounds: int = setting(
        3, "The critic's targets are renewed this many times in an iteration.", POSITIVE
    )
    trace: float | None = setting(
        None,
        "This is the traces' λ. With 0, the critic's targets look one step ahead. Without it, λ "
        "falls below 1 and the weights decay as far as the targets prove noisy.",
        "[0, 1]",
    )
    advantage_trace: float | None = setting(
        None, "With this lower λ, a second, less noisy target trains the advantages.", "[0, 1]"
    )
    window: int = setting(16, "A target looks at most this many steps ahead.", POSITIVE)
    recency: float = setting(2.0, "Above 1, the critic replays recent steps more.", "[1, inf)")


class CriticConfig(QFunctionConfig):
    name: str = "critic"
    block: int = setting(32, "An iteration takes this many steps in each environment.", POSITIVE)
    clip: float = setting(
        1.0, "The Hessian term changes a state's weight by at most this share.", "[0, 1]"
    )
    relabel: bool = setting(
        True, "The current critic labels old rows anew. Without that, they keep their first labels."
    )
    retrace: bool = setting(
        True,
        "A trace is cut where an older policy acted otherwise. Without that, late rewards reach "
        "the critic sooner, but its values lean towards the older policies'.",
    )
    counts_floor: bool = setting(
        True,
        "The critic counts the random actions of `algo.floor` as the policy's own, so the policy "
        "keeps a margin from dangers.",
    )
    curiosity: float = setting(
        0.5,
        "Rare states earn a bonus of this size, in units of the reward, until the rewards tell "
        "policies apart. Later an explorer looks for them if learning stalls. 0 turns off both.",
        NOT_NEGATIVE,
    )
    patience: int = setting(
        8192,
        "The explorer comes once the returns have stood still for this many steps longer than they "
        "had been rising. While rewards are rare, it waits 8,192 at most.",
        POSITIVE,
    )
    finite_horizon: bool = setting(
        True,
        "If all episodes end by themselves after the same number of steps, at most 1/(1 − γ), "
        "their rewards are not discounted. This is off if you give γ.",
    )

    def idle(self) -> dict[str, str]:
        return {} if self.curiosity else {"estimator.patience": "estimator.curiosity=0.5"}


class TrajectoryConfig(QFunctionConfig):
    name: str = "trajectory"
    implies: ClassVar = LISTED | {
        "algo.gamma": 0.98,
        "algo.eta": 0.05,
        "algo.lam": 0.3,
        "algo.prune": 0.03,
    }
    steps_factor = 8
    episodes: int = setting(8, "An iteration plays this many whole episodes.", POSITIVE)
    critic: bool = setting(True, "A critic lowers the noise, and values what a time limit cut off.")

    def idle(self) -> dict[str, str]:
        critics = [] if self.critic else [key for key, _, _ in QFunctionConfig.explained()]
        averaging = {"estimator.averaged_over": "estimator=critic"}
        return dict.fromkeys(critics, "estimator.critic=true") | averaging


class PaperConfig(EstimatorConfig):
    name: str = "paper"
    implies: ClassVar = LISTED | {
        "algo.gamma": 0.9,
        "algo.eta": 0.03,
        "algo.lam": 0.05,
        "algo.prune": 0.05,
        "algo.capacity": 200_000,
        "algo.shrink": False,
        "env.count": 128,
    }
    steps_factor = 100
    samples: int = setting(
        512,
        "An iteration plays this many episodes for the gradient, and as many for the Hessian term, "
        "or fewer with `algo.shrink`. The paper's Algorithm 1 plays one of each.",
        POSITIVE,
    )


class OracleConfig(PartConfig):
    prefix = "oracle."


class NeuralConfig(OptimiserConfig, OracleConfig):
    name: str = "neural"  # conv for images, and otherwise mlp
    width: int = 32
    updates: int = 8
    lr: float = 8e-3
    lr_halved_after: int = 120
    tau: float = setting(
        0.3,
        "Entropy earns the bonus τ, in units of the mean advantage. The paper has none.",
        NOT_NEGATIVE,
    )
    tau_cools_over: int = setting(
        200,
        "New policies grow greedier: in iteration t their logits are multiplied by 1 + t/this, "
        "up to 30.",
        POSITIVE,
    )
    from_critic: bool = setting(
        False,
        "With images, a table of actions, and a critic of its own width, depth and stem, the "
        "oracle answers with a softmax of the critic's advantages. This is off if you give a "
        "setting of the oracle's gradient steps, such as `lr` or `updates`.",
    )


class TabularConfig(OracleConfig):
    name: str = "tabular"
    implies: ClassVar = LISTED


class TreeConfig(OracleConfig):
    name: str = "tree"
    implies: ClassVar = LISTED | {"algo.eta": 0.07, "algo.lam": 0.05, "algo.prune": 0.03}
    steps_factor = 2
    depth: int = setting(5, "A tree asks at most this many questions before it acts.", "[1, 14]")
    rows: int = setting(1024, "Each tree is fitted to this many rows of the dataset.", POSITIVE)
    leaf_rows: int = setting(8, "Each leaf holds at least this many of those rows.", POSITIVE)


class CustomOracleConfig(OracleConfig):
    implies: ClassVar = LISTED
    options: dict[str, Any] = setting({}, "Your own oracle reads these as `self.config.options`.")


ESTIMATORS = {kind.name: kind for kind in (CriticConfig, TrajectoryConfig, PaperConfig)}
ORACLES = {kind.name: kind for kind in (NeuralConfig, TabularConfig, TreeConfig)}
ORACLES |= {"mlp": NeuralConfig, "conv": NeuralConfig}
PARTS: dict[str, Mapping[str, type[PartConfig]]] = {"estimator": ESTIMATORS, "oracle": ORACLES}


def part_named(group: str, name: str) -> type[PartConfig]:
    if group == "oracle" and ":" in name:
        return CustomOracleConfig
    if name not in PARTS[group]:
        raise UsageError(f"There is no {group} {name!r}. {suggestion(name, PARTS[group])}")
    return PARTS[group][name]
