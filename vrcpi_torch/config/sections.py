"""The settings of the environment, the loop and the evaluation."""

from typing import Any, Literal

from vrcpi_torch.config.validation import NOT_NEGATIVE, POSITIVE, Section, setting


class EnvConfig(Section):
    prefix = "env."
    id: str | None = setting(None, "The Gymnasium id, or `module:Id` for your own. `env=` sets it.")
    kwargs: dict[str, Any] = setting({}, "These keyword arguments go to `gymnasium.make`.")
    wrappers: list[Any] = setting(
        [],
        "These wrappers are applied, innermost first. Each is a name in `gymnasium.wrappers`, a "
        "`module:Class`, or a mapping of `name` and the wrapper's keyword arguments.",
    )
    count: int = setting(8, "This many copies of the environment run side by side.", POSITIVE)
    backend: Literal["local", "subprocess", "envpool", "ray"] = setting(
        "local", "The copies run in this process (`local`), or on `subprocess`, `envpool` or `ray`."
    )
    workers: int | None = setting(
        None, "The other back ends use this many workers, or else one for each core.", POSITIVE
    )
    max_steps: int | None = setting(
        None,
        "An episode is cut after this many steps. Without it, the environment's own limit holds, "
        "or 10,000 if it has none.",
        POSITIVE,
    )
    masks: bool = setting(True, "If the environment has action masks, only legal actions are used.")
    grid: int | None = setting(
        None,
        "With it, all actions are listed in a table, and each axis of a Box gets this many points. "
        "Without it, a Box is real-valued, and many axes are chosen one by one.",
        "[2, inf)",
    )
    info_keys: list[str] | str = setting(
        [],
        "These keys of each episode's last `info` are logged and evaluated, as `is_success` is.",
    )
    restart_options: dict[str, Any] | None = setting(
        None,
        "In training, `reset` gets these `options`, to start episodes elsewhere (μ-reset).",
    )
    restart: str | None = setting(
        None,
        "This `module:function` moves the start of each training episode (μ-reset). It is called "
        "as `function(env, rng)` after `reset`, and returns `(observation, info)`.",
    )

    def idle(self) -> dict[str, str]:
        return {"env.workers": "an env.backend other than local"} if self.backend == "local" else {}


class AlgoConfig(Section):
    prefix = "algo."
    gamma: float = setting(0.995, "Future rewards are discounted by γ for each step.", "[0, 1)")
    eta: float = setting(
        0.2, "Each new policy joins the mixture with weight η. Lower is more cautious.", "(0, 1]"
    )
    lam: float = setting(
        0.04,
        "In iteration t, old data loses the share max(λ, 1/t) of its weight. With λ = 1 only new "
        "data counts, which is plain conservative policy iteration (CPI).",
        "(0, 1]",
    )
    hessian: bool = setting(
        True, "Old data is corrected for the policy's change. Without that, the method is momentum."
    )
    shrink: bool = setting(
        True,
        "Only the share β of that correction which stands out from its noise is used. This is off "
        "with `estimator=paper`.",
    )
    floor: float = setting(0.015, "This share of the actions is drawn at random.", "[0, 1]")
    prune: float = setting(
        0.05, "The mixture drops its oldest policies, up to this total weight.", "[0, 0.5]"
    )
    capacity: int = setting(50_000, "The dataset keeps this many of the latest rows.", POSITIVE)
    option: int = setting(
        2,
        "With 2, the result is the latest policy. With 1, learning ends after T iterations, and "
        "the result is the policy since T/2 that seemed to have the least left to gain.",
        "[1, 2]",
    )
    horizon: int | None = setting(
        None, "This is T, the number of iterations that option 1 and a schedule plan for.", POSITIVE
    )
    schedule: Literal["constant", "local", "global"] = setting(
        "constant",
        "η and λ stay `constant`, or shrink as the paper's theorems ask: `local` divides them by "
        "T^(2/3), and `global` by T/(1 + ln T). Without a horizon, T is the current iteration.",
    )
    warmup: float = setting(
        1.0,
        "A schedule counts T in units of this many iterations, so it starts later.",
        "[1, inf)",
    )

    def idle(self) -> dict[str, str]:
        if self.schedule != "constant":
            return {}
        needed = "algo.schedule=local or global"
        horizon = {} if self.option == 1 else {"algo.horizon": f"algo.option=1, or {needed}"}
        return {"algo.warmup": needed} | horizon

    @property
    def variant(self) -> str:
        """The `algo=` that these settings amount to."""
        return "cpi" if self.lam == 1 else "vrcpi" if self.hessian else "momentum"

    @property
    def shrinks(self) -> bool:
        return self.shrink and self.variant == "vrcpi"


class EvaluationConfig(Section):
    prefix = "evaluation."
    every: int | None = setting(
        None, "The policy is evaluated every this many steps, or else five times a run.", POSITIVE
    )
    episodes: int = setting(
        10,
        "An evaluation plays this many greedy episodes, and as many stochastic ones. With 0 there "
        "is no evaluation.",
        NOT_NEGATIVE,
    )
    video: bool = setting(False, "When the run ends, a clip of the policy goes to TensorBoard.")

    def idle(self) -> dict[str, str]:
        return {} if self.episodes else {"evaluation.every": "evaluation.episodes above 0"}
