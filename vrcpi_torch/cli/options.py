"""The settings of the commands other than `train`."""

from typing import Literal

from vrcpi_torch.config.validation import NOT_NEGATIVE, POSITIVE, Section, setting


class CheckpointOptions(Section):
    checkpoint: str | None = setting(
        None, "This is a checkpoint file, or a run's folder, whose best policy is then opened."
    )
    env: str | None = setting(None, "The policy plays here, or else where it was trained.")
    trust: bool = setting(False, "The Python modules that the checkpoint names may be imported.")
    episodes: int = setting(
        100, "It plays this many greedy and stochastic episodes each.", POSITIVE
    )
    seed: int = setting(0, "The seed decides those episodes.", NOT_NEGATIVE)


class EvaluateOptions(CheckpointOptions):
    output: str | None = setting(None, "The results are written to this JSON file.")
    video: str | None = setting(None, "One episode is saved as this GIF. That needs no display.")
    record: str | None = setting(
        None, "As many episodes of the better mode are written to this `.npz` file, for `data=`."
    )
    render: bool = setting(False, "One episode is shown in a window.")
    describe: bool = setting(False, "The mixture's policies are listed, and trees shown as rules.")
    certify: bool = setting(False, "Fresh episodes estimate how much is left to gain nearby.")
    certify_episodes: int = setting(
        400, "Of these, half fit a challenger to the policy, and half score it.", "[50, inf)"
    )
    d_infinity: float | None = setting(
        None, "With D∞, the paper's Lemma 4 bounds the gap to the best.", POSITIVE
    )
    c_infinity: float | None = setting(
        None, "With C∞, the paper's Lemma 7 bounds the gap to the best.", POSITIVE
    )
    epsilon_pi: float = setting(
        0.0, "Both lemmas use ε_Π, the policy class's own error.", NOT_NEGATIVE
    )


class ExportOptions(CheckpointOptions):
    output: str | None = setting(
        None, "Give FILE.onnx, FILE.pt2 for `torch.export`, or FILE.pt for the policy alone."
    )
    distil: Literal["mlp", "tree"] | None = setting(
        None, "The mixture is first copied into one `mlp` or one `tree`, and both are scored."
    )
    distil_steps: int = setting(20_000, "Distilling takes this many environment steps.", POSITIVE)
    depth: int = setting(8, "A distilled tree is at most this deep.", "[1, 14]")
    leaves: int | None = setting(None, "It has at most this many leaves.", "[2, inf)")
    pairs: bool = setting(True, "Its questions may weigh two inputs, as in `x[2] + 0.5*x[3] <= 0`.")


class SweepOptions(Section):
    jobs: int | None = setting(
        None, "This many runs go at once, or else one for each core. Ray gets them all.", POSITIVE
    )
    launcher: Literal["local", "ray"] = setting(
        "local", "The runs go to `local` processes or to `ray`."
    )


class CompareOptions(Section):
    output: str | None = setting(
        None, "The report goes to this folder, or else to `comparison` in the first DIR."
    )
    format: Literal["png", "svg"] = setting("png", "The figures are saved as `png` or `svg`.")
    threshold: float | None = setting(
        None, "This return counts as solved, or else the run's target or the environment's own."
    )


class TuneOptions(Section):
    output: str | None = setting(None, "The study is kept here, or else in a folder in `runs/`.")
    trials: int = setting(30, "The whole study tries this many sets of settings.", POSITIVE)
    rescore: int = setting(
        5, "The winner and the start are scored on this many new seeds.", "[2, inf)"
    )


class TheoryOptions(Section):
    actions: int = setting(2, "The task has this many actions, A.", POSITIVE)
    gamma: float = setting(0.9, "Future rewards are discounted by γ for each step.", "(0, 1)")
    epsilon: float = setting(0.1, "The gap to reach is ε, with rewards in [0, 1].", POSITIVE)
    delta: float = setting(0.05, "The chance of missing it is at most δ.", "(0, 1)")
    log_policies: float = setting(
        10.0, "This is ln |Π|, for a cover of the policy class.", NOT_NEGATIVE
    )
    c_infinity: float = setting(1.0, "Theorem 17 needs the distribution mismatch C∞.", "[1, inf)")
