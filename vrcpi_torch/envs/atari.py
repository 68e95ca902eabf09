"""Atari's games need their preset's wrappers, however a run names them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from vrcpi_torch.config import Config
from vrcpi_torch.config.run import flattened
from vrcpi_torch.config.text import CONF, from_yaml
from vrcpi_torch.envs.names import suite_of


def has_own_frames(given: Mapping[str, Any]) -> bool:
    """Whether the preset's wrappers would not fit these settings."""
    kwargs = given.get("env.kwargs")
    kwargs = kwargs if isinstance(kwargs, dict) else {}
    ram, skips = kwargs.get("obs_type") == "ram", kwargs.get("frameskip", 1) != 1
    return ram or skips or "env.wrappers" in given


def with_atari_preset(config: Config) -> Config:
    """For a game's id, the preset stands in for the settings that were not given."""
    given = config.given_values()
    if not config.env.id or suite_of(config.env.id) != "Atari" or has_own_frames(given):
        return config
    preset = flattened(from_yaml((CONF / "env/Atari.yaml").read_text(encoding="utf-8")))
    config = replace(config, budget=preset.pop("steps"))
    values = {key: preset[key] for key in (preset.keys() & config.flat()) - given.keys()}
    values["env.kwargs"] = preset["env.kwargs"] | config.env.kwargs
    return config.with_values(values, allow_idle=True)
