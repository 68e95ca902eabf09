"""The settings of the commands other than `train`."""

from typing import Literal

from vrcpi_torch.config.validation import NOT_NEGATIVE, POSITIVE, Section, setting


class CheckpointOptions(Section):
    checkpoint: str | None = setting(
        None, "A checkpoint file, or a run's folder for its `best.pt`."
    )
    env: str | None = setting(None, "The environment. Default: the one that it was trained on.")
    trust: bool = setting(False, "Import the modules that the checkpoint names.")
    episodes: int = setting(100, "Greedy episodes, and as many stochastic ones.", POSITIVE)
    seed: int = setting(0, "Decides the episodes.", NOT_NEGATIVE)


class EvaluateOptions(CheckpointOptions):
    output: str | None = setting(None, "A JSON file for the results.")
    video: str | None = setting(None, "A GIF file for one episode. It needs no display.")
    render: bool = setting(False, "Show one episode in a window.")
    describe: bool = setting(False, "Print the mixture. Trees are printed as rules.")
    certify: bool = setting(False, "Estimate the functional gap from fresh episodes.")
    certify_episodes: int = setting(
        400, "Episodes for that: half to fit, half to score.", "[50, inf)"
    )
    d_infinity: float | None = setting(None, "D∞, to apply Lemma 4 to the certificate.", POSITIVE)
    c_infinity: float | None = setting(None, "C∞, to apply Lemma 7 to the certificate.", POSITIVE)
    epsilon_pi: float = setting(0.0, "ε_Π, for those two lemmas.", NOT_NEGATIVE)


class ExportOptions(CheckpointOptions):
    output: str | None = setting(
        None, "FILE.onnx, FILE.pt2 for `torch.export`, or FILE.pt for the policy alone."
    )
    distil: Literal["mlp", "tree"] | None = setting(
        None, "First distil the mixture into one `mlp` or one `tree`, and compare their returns."
    )
    distil_steps: int = setting(20_000, "Environment steps for that.", POSITIVE)
    depth: int = setting(8, "The depth of a distilled tree.", "[1, 14]")


class SweepOptions(Section):
    jobs: int | None = setting(None, "Runs at once. Default: one a core.", POSITIVE)
    launcher: Literal["local", "ray"] = setting("local", "Where the runs go: `local` or `ray`.")


class CompareOptions(Section):
    output: str | None = setting(
        None, "The report's folder. Default: `comparison` in the first DIR."
    )
    format: Literal["png", "svg"] = setting("png", "The figures' format: `png` or `svg`.")
    threshold: float | None = setting(
        None, "The return that counts as solved. Default: each environment's registered one."
    )


class TuneOptions(Section):
    output: str | None = setting(None, "The study's folder. Default: one under `runs/`.")
    trials: int = setting(30, "Trials in the whole study.", POSITIVE)
    rescore: int = setting(5, "Fresh seeds for the winner and for the defaults.", "[2, inf)")


class TheoryOptions(Section):
    actions: int = setting(2, "A, the number of actions.", POSITIVE)
    gamma: float = setting(0.9, "γ, the discount.", "(0, 1)")
    epsilon: float = setting(0.1, "ε, the gap to reach, with rewards in [0, 1].", POSITIVE)
    delta: float = setting(0.05, "δ, the chance of missing it.", "(0, 1)")
    log_policies: float = setting(10.0, "ln |Π|, of a cover of the policy class.", NOT_NEGATIVE)
    c_infinity: float = setting(1.0, "C∞, for Theorem 17.", "[1, inf)")
