"""The files of conf/ and of the user's `--config-dir`, and how Hydra merges them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hydra import compose, initialize_config_dir
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import Quote, QuotedString
from omegaconf import OmegaConf

from vrcpi_torch.config.text import CONF
from vrcpi_torch.envs.atari import has_own_frames
from vrcpi_torch.envs.names import means, suite_of
from vrcpi_torch.errors import UsageError, suggestion

GROUPS = ("env", "estimator", "oracle", "preset", "algo")


def quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


class Presets:
    def __init__(self, own: str | None = None) -> None:
        self.folders = [CONF, Path(own).expanduser().resolve()] if own else [CONF]
        if not self.folders[-1].is_dir():
            raise UsageError(f"--config-dir: there is no folder {own}.")

    def of(self, group: str) -> list[str]:
        names = sorted(file.stem for each in self.folders for file in (each / group).glob("*.yaml"))
        if len(names) > len(set(names)):
            twice = max(names, key=names.count)
            raise UsageError(f"{group}/{twice}.yaml has a built-in preset's name. Rename yours.")
        return names

    def find(self, group: str, name: str) -> str | None:
        return next((each for each in self.of(group) if each.lower() == name.lower()), None)

    def choose(self, group: str, name: str, own: Mapping[str, Any]) -> str | None:
        """The preset that `group=name` selects beside the user's `own` settings, if it has one."""
        preset = self.find(group, name)
        if preset or (group == "oracle" and ":" in name):
            return preset
        if group == "env":
            return self._for_id(name, own)
        raise UsageError(f"There is no {group} {name!r}. {suggestion(name, self.of(group))}")

    def _for_id(self, name: str, own: Mapping[str, Any]) -> str | None:
        """An id gets its own preset, as CartPole-v1 does, or else that of its suite."""
        if preset := next((each for each in self.of("env") if means(each, name)), None):
            return preset
        if (suite := suite_of(name)) == "Atari" and has_own_frames(own):
            return None
        return self.find("env", suite or name.rpartition("/")[0])

    def merged(self, chosen: Mapping[str, str | None], file: Any, words: Any) -> Any:
        """In the order of conf/train.yaml, with interpolations left as they are."""
        overrides = [f"{group}={quoted(name)}" for group, name in chosen.items() if name]
        for group, values in {"vrcpi_file": file, "vrcpi_words": words}.items():
            ConfigStore.instance().store("given", values, group, package="_global_")
            overrides.append(f"{group}=given")
        overrides += [f"hydra.searchpath=[{quoted(f'file://{own}')}]" for own in self.folders[1:]]
        state = GlobalHydra.instance()
        callers, state.hydra = state.hydra, None  # the caller may be a Hydra application itself
        try:
            with initialize_config_dir(str(CONF), version_base="1.3"):
                return OmegaConf.to_container(compose("train", overrides))
        finally:
            GlobalHydra.instance().hydra = callers
