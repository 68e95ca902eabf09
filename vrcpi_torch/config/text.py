"""Settings as YAML that reads back the same, whether by `config=` or by `from_yaml`."""

from pathlib import Path
from typing import Any

import yaml

from vrcpi_torch.config.run import Config
from vrcpi_torch.config.validation import overridden

# The presets. A wheel has their folder inside the package, and a clone has it at the top.
CONF = next(path for up in Path(__file__).parents[1:3] if (path := up / "conf").is_dir())


class _Writer(yaml.SafeDumper):
    """Hydra reads more as numbers than PyYAML does, such as 1e3, and `${` as an interpolation."""

    def text(self, value: str) -> yaml.Node:
        style = "'" if value.lstrip("+-.")[:1].isdigit() else None
        return self.represent_scalar("tag:yaml.org,2002:str", value.replace("${", r"\${"), style)


_Writer.add_representer(str, _Writer.text)


def to_yaml(config: Config, only_given: bool = False) -> str:
    """Without `run_dir`, so that `config=` can start a new run from the file.

    With `only_given`, that run chooses its own defaults.
    """
    values = config.flat()
    if only_given:
        given = config.given_values() | {"steps": config.steps}
        values = {key: value for key, value in given.items() if key not in config.idle()}
    values.pop("run_dir", None)
    return yaml.dump(overridden({}, values), Dumper=_Writer, sort_keys=False, allow_unicode=True)


def from_yaml(text: str) -> Any:
    return yaml.safe_load(text.replace(r"\${", "${"))
