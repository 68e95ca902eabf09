"""A user's YAML file: what it chooses from each group, and the settings that it gives."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

import yaml
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from vrcpi_torch.config import SECTIONS, Config
from vrcpi_torch.errors import UsageError, one_line

GROUPS = ("env", "estimator", "oracle", "preset", "algo")
NAMING_KEYS = {"env.id": "env", "estimator.name": "estimator", "oracle.name": "oracle"}


@dataclass
class SettingsFile:
    choices: dict[str, str] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)  # by dotted key

    @classmethod
    def read(cls, path: Path) -> "SettingsFile":
        try:
            with path.open("rb") as stream:
                loaded = OmegaConf.load(stream)
        except (OSError, yaml.YAMLError, OmegaConfBaseException) as error:
            raise UsageError(f"Cannot read {path}: {one_line(error)}") from None
        if not isinstance(loaded, DictConfig):
            raise UsageError(f"{path} must hold settings, one `key: value` a line.")
        file, contents = cls(), cast(dict[Any, Any], OmegaConf.to_container(loaded))
        for entry in contents.pop("defaults", None) or []:  # as Hydra's users write their choices
            if isinstance(entry, dict):
                for key, choice in entry.items():
                    file._note(key.split()[-1].lstrip("/"), choice)
            elif entry not in ("_self_", "train"):
                raise UsageError(f"{path}: a defaults list can only choose {', '.join(GROUPS)}.")
        for key, value in contents.items():
            file._note(str(key), value)
        return file

    def _note(self, key: str, value: Any) -> None:
        if key in SECTIONS and isinstance(value, dict | None):
            for inner, each in (value or {}).items():
                self._note(f"{key}.{inner}", each)
        elif (group := NAMING_KEYS.get(key, key)) not in GROUPS:
            self.values[key] = value
        elif value is not None:
            self.choices[group] = str(value)

    def choose(self, group: str, choice: str) -> None:
        """Overrule the file's choice, and forget the values that only came with that one."""
        before, self.choices[group] = self.choices.get(group), choice
        stale = set[str]()
        if group == "algo":
            stale = {"algo.hessian"}
            if choice.lower() == "cpi" or self.values.get("algo.lam") == 1:
                stale.add("algo.lam")
        elif group in ("estimator", "oracle") and before not in (None, choice):
            defaults = Config.from_dict({group: {"name": before}}).flat()
            stale = {key for key in self.values if key.startswith(f"{group}.")}
            stale |= {k for k, v in self.values.items() if k in defaults and v == defaults[k]}
            stale.discard("steps")
        self.values = {key: value for key, value in self.values.items() if key not in stale}
