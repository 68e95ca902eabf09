"""From a command's values, and the file and presets that they name, to a `Config`."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import yaml
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from vrcpi_torch.cli.presets import GROUPS, Presets
from vrcpi_torch.config import ESTIMATORS, ORACLES, Config
from vrcpi_torch.config.identity import likely_defaults
from vrcpi_torch.config.parts import GRADIENT_SETTINGS, PARTS
from vrcpi_torch.config.run import flattened, is_whole
from vrcpi_torch.config.validation import overridden
from vrcpi_torch.errors import UsageError, one_line

NAMING = {"env": "env.id", "estimator": "estimator.name", "oracle": "oracle.name"}
PARTS_KEYS = {key for kind in (ESTIMATORS | ORACLES).values() for key in kind.known_keys()}
UNREADABLE = (OSError, HydraException, OmegaConfBaseException, yaml.YAMLError)

Values = dict[str, Any]  # by dotted key; a group's name is the key of its choice


def compose_config(values: Mapping[str, Any]) -> Config:
    return _composed([values])[0]


def compose_run(values: Mapping[str, Any]) -> Config:
    return compose_runs([values])[0]


def compose_runs(runs: Iterable[Mapping[str, Any]]) -> list[Config]:
    """A command has no function to make the environment, so it must name one."""
    configs = _composed(runs)
    if any(config.env.id is None for config in configs):
        raise UsageError("Name an environment, as in env=CartPole. See --help for the rest.")
    return configs


def _composed(runs: Iterable[Mapping[str, Any]]) -> list[Config]:
    """What the user has written must have an effect, in one of the runs at least."""
    try:
        composed = [_compose(flattened(values)) for values in runs]
    except UNREADABLE as error:
        raise UsageError(f"The settings cannot be composed: {one_line(error)}") from None
    for config, written in composed:
        config.refuse_idle(key for key in written if all(key in c.idle() for c, _ in composed))
    return [config for config, _ in composed]


def _compose(words: Values) -> tuple[Config, list[str]]:
    """The settings, and the keys that are to have an effect."""
    presets = Presets(words.pop("--config-dir", None))
    if name := words.pop("--config-name", None):
        words["config"] = presets.folders[-1] / f"{name.removesuffix('.yaml')}.yaml"
    if "run_dir" in words:  # a path is taken as it was typed
        words["run_dir"] = str(words["run_dir"]).replace("${", r"\${")
    file = _read(Path(words.pop("config")).expanduser()) if "config" in words else {}
    whole = is_whole(file)
    for group, key in NAMING.items():  # a name is a choice, unless one is made beside it
        for layer in (words, file):
            if key in layer and group not in (layer | file if group == "env" else layer):
                layer[group] = layer.pop(key)
    for key in _overruled(file, words, whole):
        file.pop(key, None)
    # The words may choose a part that lacks a setting of the file, or leave one without effect.
    groups = {key: key.partition(".")[0] for key in file | words}
    touched = {groups[key] for key in words.keys() - {"env"}}
    must_exist = [*words, *(key for key in file if groups[key] not in words)]
    must_act = [*words, *(key for key in file if not whole and groups[key] not in touched)]

    choices = {group: words.pop(group, file.pop(group, None)) for group in GROUPS}
    own = overridden({}, file | words)
    chosen = {}
    for group in filter(choices.get, GROUPS):
        name = str(OmegaConf.create(own | {"choice": choices[group]}).choice)
        chosen[group] = presets.choose(group, name, flattened(own))
        if not presets.find(group, name):
            file.setdefault(NAMING[group], name)
    merged = presets.merged(chosen, overridden({}, file), overridden({}, words))
    for key in (key for key in merged if "." in str(key)):  # Hydra could not override it
        raise UsageError(f"A preset has the key {key}. Write it nested, as those in conf/ do.")
    return _built(flattened(own) | flattened(merged), flattened(own), must_exist), must_act


def _read(path: Path) -> Values:
    try:
        with path.open("rb") as stream:
            contents = OmegaConf.to_container(OmegaConf.load(stream))
    except UNREADABLE as error:
        raise UsageError(f"Cannot read {path}: {one_line(error)}") from None
    if not isinstance(contents, dict):
        raise UsageError(f"{path} must hold settings, one `key: value` a line.")
    choices: Values = {}
    listed = contents.pop("defaults", None) or []  # as Hydra's users write their choices
    for entry in listed if isinstance(listed, list) else [listed]:
        if isinstance(entry, dict):
            choices |= {str(k).rpartition(" ")[2].lstrip("/"): v for k, v in entry.items() if v}
        elif entry not in ("_self_", "train"):
            raise UsageError(f"{path}: a defaults list can only choose {', '.join(GROUPS)}.")
    return choices | flattened(contents)


def _overruled(file: Values, words: Values, whole: bool) -> set[str]:
    """The file's keys that only came with a choice which the words make again."""
    keys = {key for group, key in NAMING.items() if group in words}
    if "start_from" in words and (whole or file.get("start_from")):
        keys.add("trust")  # it was meant for the file's own source
    if whole and "algo.gamma" in words:
        keys.add("estimator.finite_horizon")  # it would set the given discount aside
    if whole and any(f"oracle.{name}" in words for name in GRADIENT_SETTINGS):
        keys.add("oracle.from_critic")  # it would leave them without effect
    if "algo" in words:
        cpi = str(words["algo"]).lower() == "cpi" or file.get("algo.lam") == 1
        keys |= {"algo.hessian", "algo.lam"} if cpi else {"algo.hessian"}
    parts = {part: file.get(part) for part in PARTS}
    other_parts = any(words.get(part, name) != name for part, name in parts.items())
    if whole and (other_parts or "preset" in words or ("env" in words and not file.get("env"))):
        defaults = likely_defaults(parts, file).flat()  # nobody chose these for the new choice
        keys |= {key for key in defaults if key != "steps" and file.get(key) == defaults[key]}
    return keys


def _built(values: Values, own: Values, must_exist: list[str]) -> Config:
    """From the merged values. Those that are not the user's `own` came from presets."""
    base = Config().with_values({key: values[key] for key in NAMING.values() if key in values})
    if "steps" not in own and isinstance(values.get("steps"), int | float):
        base = replace(base, budget=Config(steps=values.pop("steps")).steps)
    if "steps_factor" in values.keys() - own:
        values.setdefault("steps", values.pop("steps_factor") * (base.budget or Config.steps))
    if "unfit" in values.keys() - own:
        unfit = values.pop("unfit")
        if {base.estimator.name, base.oracle.name} & {*unfit["parts"]}:
            raise UsageError(unfit["message"])
    tree = OmegaConf.create(overridden(base.to_dict(), values))  # `${key}` may name a default
    resolved = flattened(cast(Values, OmegaConf.to_container(tree, resolve=True)))
    of_other_parts = PARTS_KEYS.difference(base.flat(), must_exist)
    given = {key: resolved[key] for key in values if key not in of_other_parts}
    return base.with_values(given, allow_idle=True)
