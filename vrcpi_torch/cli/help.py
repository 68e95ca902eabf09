"""`--help`, and the same settings as Markdown for docs/settings.md."""

import json
import textwrap
from typing import Any, NamedTuple

from vrcpi_torch import config
from vrcpi_torch.cli import options
from vrcpi_torch.config.parts import PartConfig
from vrcpi_torch.config.validation import Section


class Command(NamedTuple):
    purpose: str
    usage: str
    sections: dict[str, type[Section]]


TRAIN_USAGE = """\
vrcpi train env=CartPole [key=value ...]     a preset, any Gymnasium id, or module:Id
    algo=vrcpi|momentum|cpi  estimator=critic|trajectory|paper
    oracle=neural|mlp|conv|tabular|tree|module:Class    neural is conv for images, or else mlp
    preset=fast              for cheap simulators: more steps, at less work a step
    config=FILE.yaml         your own settings; the command line overrides them
    --config-dir DIR         your own presets, in DIR/env/, DIR/algo/ and so on
    --cfg                    print the resolved settings and stop
vrcpi train resume=DIR [steps=N] [trust=true]
vrcpi train -m env=CartPole,Acrobot seed=0,1,2 [run_dir=DIR]"""

INTRODUCTION = """\
A setting is written as `key=value`, as in `vrcpi train env=CartPole algo.gamma=0.99`, or
[in a file](getting-started.md#settings-in-a-file). `--help` prints the same list. Start with the
defaults: most runs need only `env`, `steps` and `seed`.

In each iteration the *estimator* plays and adds rows to a dataset, which say how good each action
is. The *oracle* fits a new policy to that dataset, and the new policy joins a *mixture* of the
earlier ones. A *critic* is a network that learns the value of each action.

A change that would have no effect is refused, such as `env.workers=4` with the local back end."""

COMMANDS = {
    "train": Command(
        "Train a policy, resume a run, or sweep.",
        TRAIN_USAGE,
        {
            "A run": config.Config,
            "The environment": config.EnvConfig,
            "The algorithm": config.AlgoConfig,
            **{f"estimator={name}": kind for name, kind in config.ESTIMATORS.items()},
            "oracle=neural, mlp or conv": config.NeuralConfig,
            "oracle=tree": config.TreeConfig,
            "oracle=module:Class": config.CustomOracleConfig,
            "Evaluation during a run": config.EvaluationConfig,
            "A sweep": options.SweepOptions,
        },
    ),
    "evaluate": Command(
        "Score, watch or certify a checkpoint.",
        "vrcpi evaluate checkpoint=DIR_OR_FILE [key=value ...]",
        {"vrcpi evaluate": options.EvaluateOptions},
    ),
    "compare": Command(
        "Tabulate and plot runs over their seeds.",
        "vrcpi compare DIR... [key=value ...]",
        {"vrcpi compare": options.CompareOptions},
    ),
    "tune": Command(
        "Search for settings with Optuna. The same command continues the study.",
        "vrcpi tune env=CartPole [any setting of train] [space.KEY=[LOW,HIGH] ...]",
        {"vrcpi tune": options.TuneOptions},
    ),
    "export": Command(
        "Write a policy for use without this package.",
        "vrcpi export checkpoint=DIR_OR_FILE output=FILE.onnx [key=value ...]",
        {"vrcpi export": options.ExportOptions},
    ),
    "theory": Command(
        "Print the parameters that Theorems 16 and 17 ask for.",
        "vrcpi theory [key=value ...]",
        {"vrcpi theory": options.TheoryOptions},
    ),
}


def overview() -> str:
    lines = [f"  {name:10}{command.purpose}" for name, command in COMMANDS.items()]
    return "\n".join(["Usage: vrcpi COMMAND [key=value ...] [--help]", "", *lines])


def page(name: str) -> str:
    command = COMMANDS[name]
    lines = [command.purpose, "", command.usage]
    for title, section in command.sections.items():
        lines += ["", title, *textwrap.wrap(_implied(section), 100)]
        for key, default, meaning in section.explained():
            start = f"  {key}={_typed(default)} ".ljust(34)
            lines.append(
                textwrap.fill(meaning, 100, initial_indent=start, subsequent_indent=" " * 34)
            )
    for title, values in _by_space() if name == "train" else ():
        lines += ["", title, *textwrap.wrap(values, 100)]
    return "\n".join(lines)


def markdown() -> str:
    lines = ["# Settings", "", INTRODUCTION]
    for command in COMMANDS.values():
        for title, section in command.sections.items():
            note = _implied(section)
            lines += ["", f"## {title}", "", *([note, ""] if note else [])]
            lines += ["| Setting | Default | Meaning |", "|---|---|---|"]
            lines += [
                f"| `{key}` | `{_typed(default)}` | {meaning.replace('|', '&#124;')} |"
                for key, default, meaning in section.explained()
            ]
    for title, values in _by_space():
        lines += ["", f"## {title}", "", values]
    return "\n".join(lines) + "\n"


def _by_space() -> list[tuple[str, str]]:
    pairs = config.SPACE_DEFAULTS.items()
    return [(f"Training with {name}", f"{_other_defaults(values)}.") for name, values in pairs]


def _other_defaults(values: dict[str, Any]) -> str:
    return f"The defaults become `{' '.join(f'{key}={value}' for key, value in values.items())}`"


def _implied(section: type[Section]) -> str:
    if not (issubclass(section, PartConfig) and section.implies):
        return ""
    steps = f", with {section.steps_factor} times the steps" * (section.steps_factor > 1)
    return f"{_other_defaults(section.implies)}{steps}."


def _typed(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


if __name__ == "__main__":
    print(markdown(), end="")
