"""From values to a `Config`: the defaults, then `conf/`, then the user's file, then the words."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import yaml
from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from vrcpi_torch.cli.settings_file import GROUPS, SettingsFile
from vrcpi_torch.cli.words import quoted
from vrcpi_torch.config import ESTIMATORS, ORACLES, Config, CriticConfig, CustomOracleConfig
from vrcpi_torch.config.validation import overridden
from vrcpi_torch.errors import UsageError, one_line, suggestion

# A wheel has the folder inside the package, and a clone has it at the top.
CONF = next(path for up in Path(__file__).parents[1:3] if (path := up / "conf").is_dir())

Values = dict[str, Any]


def compose_config(values: Mapping[str, Any]) -> Config:
    values = dict(values)
    folders = [CONF]
    if own := values.pop("--config-dir", None):
        folders.append(Path(own).expanduser().resolve())
        if not folders[-1].is_dir():
            raise UsageError(f"--config-dir: there is no folder {own}.")
    if name := values.pop("--config-name", None):
        values["config"] = folders[-1] / f"{name.removesuffix('.yaml')}.yaml"
    path = values.pop("config", None)
    file = SettingsFile.read(Path(path).expanduser()) if path else SettingsFile()
    for group in GROUPS:
        if group in values:
            file.choose(group, str(values.pop(group)))

    presets: dict[str, str] = {}
    implied: Values = {}
    for group, choice in file.choices.items():
        preset, more = _resolve(group, choice, folders)
        presets |= {group: preset} if preset else {}
        implied |= more
    try:
        composed = _compose(presets, folders)
        _drop_other_parts(composed, implied | values)
        merged = OmegaConf.merge(composed, overridden({}, implied | file.values))
        settings = cast(Values, OmegaConf.to_container(merged, resolve=True))
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        raise UsageError(f"The settings cannot be composed: {one_line(error)}") from None
    factor = settings.pop("steps_factor", 1)  # a slower part stretches the environment's budget
    if "steps" not in file.values:
        settings["steps"] = factor * settings.get("steps", Config.steps)
    config = Config.from_dict(overridden(settings, values))
    default_parts = isinstance(config.estimator, CriticConfig) and not config.oracle.implies
    if presets.get("preset") == "fast" and not default_parts:
        raise UsageError(
            "preset=fast is for estimator=critic, and not for oracle=tree. Leave one of them out."
        )
    return config


def compose_run(values: Mapping[str, Any]) -> Config:
    """A command has no function to make the environment, so it must name one."""
    config = compose_config(values)
    if config.env.id is None:
        raise UsageError("Name an environment, as in env=CartPole. See --help for the rest.")
    return config


def _drop_other_parts(composed: DictConfig, values: Values) -> None:
    """A preset tunes the default estimator and oracle. Others take only what they share."""
    for group, kinds in (("estimator", ESTIMATORS), ("oracle", ORACLES)):
        section = composed.get(group) or {}
        name = str(values.get(f"{group}.name", section.get("name")))
        if chosen := CustomOracleConfig if ":" in name else kinds.get(name):
            foreign = set(getattr(Config(), group).known_keys()) - set(chosen.known_keys())
            for key in foreign:
                section.pop(key.removeprefix(f"{group}."), None)


def _presets_of(group: str, folders: list[Path]) -> list[str]:
    return sorted(file.stem for folder in folders for file in (folder / group).glob("*.yaml"))


def _resolve(group: str, choice: str, folders: list[Path]) -> tuple[str | None, Values]:
    """The file of `group` that `choice` selects, if any, and the values that it implies."""
    known = _presets_of(group, folders)
    by_lowercase = {name.lower(): name for name in known}
    if len(known) > len(set(known)):
        twice = max(known, key=known.count)
        raise UsageError(f"{group}/{twice}.yaml has the name of a built-in preset. Rename yours.")
    if choice.lower() in by_lowercase:
        return by_lowercase[choice.lower()], {}
    if group == "env":  # CartPole-v1 gets CartPole's preset, and MinAtar/Asterix its suite's
        families = (choice.rpartition(mark)[0].lower() for mark in ("-v", "/"))
        preset = next((by_lowercase[name] for name in families if name in by_lowercase), None)
        return preset, {"env.id": choice}
    if group == "oracle" and ":" in choice:
        return None, {"oracle.name": choice}
    raise UsageError(f"There is no {group} {choice!r}. {suggestion(choice, known)}")


def _compose(presets: Mapping[str, str], folders: list[Path]) -> DictConfig:
    overrides = [f"{group}={quoted(name)}" for group, name in presets.items()]
    overrides += [f"hydra.searchpath=[{quoted(f'file://{own}')}]" for own in folders[1:]]
    state = GlobalHydra.instance()
    callers, state.hydra = state.hydra, None  # the caller may be a Hydra application itself
    try:
        with initialize_config_dir(str(CONF), version_base="1.3"):
            composed = compose("train", overrides)
    finally:
        GlobalHydra.instance().hydra = callers
    OmegaConf.set_struct(composed, False)
    return composed
