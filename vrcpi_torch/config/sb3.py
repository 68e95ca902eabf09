"""Arguments that people bring from Stable-Baselines3, and what takes their place here."""

import inspect
from collections.abc import Callable
from functools import wraps

from vrcpi_torch.errors import UsageError, suggestion

POLICIES = ("MlpPolicy", "CnnPolicy", "MultiInputPolicy", "MlpLstmPolicy")
SETTINGS = {
    "learning_rate": "oracle.lr and estimator.lr",
    "batch_size": "oracle.batch and estimator.batch",
    "n_epochs gradient_steps": "oracle.updates and estimator.updates",
    "n_steps train_freq": "estimator.block",
    "gae_lambda": "estimator.trace",
    "clip_range target_kl": "algo.eta",
    "ent_coef": "oracle.tau",
    "buffer_size": "algo.capacity",
    "exploration_fraction exploration_initial_eps exploration_final_eps": "algo.floor",
    "eval_freq": "evaluation.every",
    "n_eval_episodes": "evaluation.episodes",
    "save_freq": "checkpoint_every",
}
ADVICE = {
    "policy": "Begin with the environment, as in VRCPI(env): the network follows its spaces.",
    "total_timesteps": "Write steps=.",
    "policy_kwargs": "Give a features extractor as encoder=. For net_arch, set oracle.width and "
    "oracle.layers, and the same for the estimator.",
    "n_envs": "Write num_envs=.",
    "reset_num_timesteps": "Leave it out: learn(steps) always goes on.",
    "verbose progress_bar log_interval": "For progress, call train(agent), which takes quiet=.",
    "tensorboard_log tb_log_name": "For TensorBoard, call train(agent, run_dir=...).",
    "vf_coef max_grad_norm normalize_advantage clip_range_vf use_sde sde_sample_freq tau "
    "learning_starts target_update_interval stats_window_size custom_objects": "Leave it out.",
} | {
    names: f'Set {ours} instead, as in make_agent("{ours.split()[0]}=...").'
    for names, ours in SETTINGS.items()
}


def explains_keywords[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """A keyword that `function` does not take gets one line, which names ours."""
    known = [name for name in inspect.signature(function).parameters if name not in ("self", "cls")]

    @wraps(function)
    def checked(*arguments: P.args, **keywords: P.kwargs) -> R:
        named_policy = any(isinstance(each, str) and each in POLICIES for each in arguments)
        for name in ["policy"] if named_policy else [key for key in keywords if key not in known]:
            for names, advice in ADVICE.items():
                if name in names.split():
                    raise UsageError(f"{name} is an argument of Stable-Baselines3. {advice}")
            raise UsageError(f"There is no keyword {name}=. {suggestion(name, known)}")
        return function(*arguments, **keywords)

    return checked
