"""Logs on disk, as arrays by name with a row for each step. See docs/head-start.md."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from vrcpi_torch.arrays import Array
from vrcpi_torch.envs.masks import name_among
from vrcpi_torch.errors import UsageError, first_line
from vrcpi_torch.system.imports import require_extra

Logs = Mapping[str, Array]


def key(name: str, path: tuple[Any, ...]) -> str:
    """Of one part of a Dict or a Tuple."""
    return "/".join([name, *map(str, path)])


def read_logs(name: str) -> Logs:
    """An `.npz` file, or a Minari dataset on this machine by its id or its folder."""
    path = Path(name).expanduser()
    if path.is_file():
        return _Archive(path)
    if path.suffix.lower() == ".npz":
        raise UsageError(f"There is no file {path}. Give data= an .npz file or a Minari id.")
    require_extra("minari", "minari", f"{name} is not a file, and a Minari dataset")
    return _minari(name)


class _Archive(Logs):
    """It reads an array only when asked, so those that nothing needs may hold anything."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._names: list[str] = self._read(lambda file: file.files)

    def __getitem__(self, name: str) -> Array:
        return np.asarray(self._read(lambda file: file[name]))

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def _read(self, take: Any) -> Any:
        try:
            with np.load(self._path, allow_pickle=False) as file:
                return take(file)
        except OSError as error:
            raise UsageError(f"Cannot read {self._path}: {error.strerror or error}.") from None
        except Exception:  # damaged files fail in many ways
            raise UsageError(
                f"{self._path} is not an .npz file of numbers, or is damaged. Write it with "
                "numpy.savez, and give each part of a Dict an array, as in observations/KEY."
            ) from None


def _minari(name: str) -> Logs:
    from minari.dataset.minari_storage import MinariStorage
    from minari.storage.datasets_root_dir import get_dataset_path

    given = Path(name).expanduser()
    places = given, given / "data", get_dataset_path(name) / "data"
    folder = next((each for each in places if (each / "metadata.json").is_file()), None)
    if folder is None:
        raise UsageError(
            f"{name} is neither an .npz file nor a Minari dataset on this machine. `minari list "
            "local` shows those, and `minari download` gets one."
        )
    columns = defaultdict(list)
    try:
        if {"observation_space", "action_space"} - MinariStorage.read_raw_metadata(folder).keys():
            raise ValueError("it lacks its spaces, and Minari would run the code that it names")
        storage = MinariStorage.read(folder)
        for episode in storage.get_episodes(range(storage.total_episodes)):
            for column, rows in _episode_rows(episode):
                columns[column].append(rows)
        return {column: np.concatenate(parts) for column, parts in columns.items()}
    except Exception as error:
        raise UsageError(f"Cannot read the Minari dataset {name}: {first_line(error)}") from None


def _episode_rows(episode: Mapping[str, Any]) -> Iterator[tuple[str, Array]]:
    """Minari keeps one more observation and `info` than there are steps."""
    infos = episode.get("infos") or {}
    seen = dict(_arrays("observations", episode["observations"]))
    if mask := name_among(infos):
        seen["action_masks"] = infos[mask]
    for name, rows in seen.items():
        yield from ((name, rows[:-1]), (f"next_{name}", rows[1:]))
    yield from _arrays("actions", episode["actions"])
    yield from (("rewards", episode["rewards"]), ("terminals", episode["terminations"]))
    yield "timeouts", np.arange(len(episode["rewards"]))[::-1] == 0


def _arrays(name: str, value: Any) -> Iterator[tuple[str, Array]]:
    if isinstance(value, dict | tuple):
        for part, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _arrays(key(name, (part,)), inner)
    else:
        yield name, np.asarray(value)
