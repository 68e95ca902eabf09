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

from vrcpi_torch.cli.words import quoted
from vrcpi_torch.config import Config
from vrcpi_torch.errors import UsageError, suggestion
from vrcpi_torch.settings import overridden

GROUPS = ("env", "estimator", "oracle", "algo")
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
    file = _read_file(Path(values.pop("config")).expanduser()) if "config" in values else {}

    in_file = _take_choices(file)
    typed = {group: str(values.pop(group)) for group in GROUPS if group in values}
    for group in typed.keys() & in_file.keys() & {"estimator", "oracle"}:
        if typed[group] != in_file[group]:
            file.pop(group, None)  # the file's settings were for another kind
    presets: dict[str, str] = {}
    implied: Values = {}
    for group, choice in (in_file | typed).items():
        preset, more = _resolve(group, choice, folders)
        presets |= {group: preset} if preset else {}
        implied |= more
    try:
        layers = [_compose(presets, folders), overridden({}, implied), file]
        if file and "algo" in typed:  # algo=cpi means CPI, whatever λ the file has
            layers.append(_compose({"algo": presets["algo"]}, folders))
        settings = cast(Values, OmegaConf.to_container(OmegaConf.merge(*layers), resolve=True))
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        raise UsageError(f"The settings cannot be composed: {_one_line(error)}") from None
    factor = settings.pop("steps_factor", 1)  # a slower part stretches the environment's budget
    if "steps" not in file:
        settings["steps"] = factor * settings.get("steps", Config.steps)
    return Config.from_dict(overridden(settings, values))


def compose_run(values: Mapping[str, Any]) -> Config:
    """A command has no function to make the environment, so it must name one."""
    config = compose_config(values)
    if config.env.id is None:
        raise UsageError("Name an environment, as in env=CartPole. See --help for the rest.")
    return config


def presets_of(group: str, folders: list[Path]) -> list[str]:
    return sorted(file.stem for folder in folders for file in (folder / group).glob("*.yaml"))


def _resolve(group: str, choice: str, folders: list[Path]) -> tuple[str | None, Values]:
    """The file of `group` that `choice` selects, if any, and the values that it implies."""
    known = presets_of(group, folders)
    by_lowercase = {name.lower(): name for name in known}
    if choice.lower() in by_lowercase:
        return by_lowercase[choice.lower()], {}
    if group == "env":  # CartPole-v1 gets CartPole's budget
        return by_lowercase.get(choice.rpartition("-v")[0].lower()), {"env.id": choice}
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


def _read_file(path: Path) -> Values:
    try:
        with path.open("rb") as stream:
            loaded = OmegaConf.load(stream)
    except (OSError, yaml.YAMLError, OmegaConfBaseException) as error:
        raise UsageError(f"Cannot read {path}: {_one_line(error)}") from None
    if not isinstance(loaded, DictConfig):
        raise UsageError(f"{path} must hold settings, one `key: value` a line.")
    return overridden(
        {}, {str(k): v for k, v in cast(Values, OmegaConf.to_container(loaded)).items()}
    )


def _take_choices(file: Values) -> dict[str, str]:
    """Remove and return what a file selects, as `env: CartPole` or in Hydra's defaults list."""
    chosen: dict[str, str] = {}
    for entry in file.pop("defaults", None) or []:
        if isinstance(entry, dict):
            chosen |= {key.split()[-1].lstrip("/"): str(name) for key, name in entry.items()}
        elif entry not in ("_self_", "train"):
            chosen[entry] = ""
    if unknown := chosen.keys() - set(GROUPS):
        raise UsageError(
            f"A defaults list can choose {', '.join(GROUPS)}, but not {unknown.pop()}."
        )
    for group in GROUPS:
        section = file.get(group)
        if isinstance(section, dict):
            if name := section.pop("id" if group == "env" else "name", None):
                chosen[group] = str(name)
        elif file.pop(group, None) is not None:
            chosen[group] = str(section)
    return chosen


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())
