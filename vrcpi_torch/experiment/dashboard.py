"""What a run shows: the same numbers in TensorBoard and in `metrics.jsonl`."""

import io
import json
import time
from pathlib import Path
from textwrap import indent

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter
from torch.utils.tensorboard import summary

from vrcpi_torch.config import Config
from vrcpi_torch.config.text import to_yaml
from vrcpi_torch.experiment.folder import METRICS, Metrics, read_metrics
from vrcpi_torch.stats import is_own
from vrcpi_torch.system.files import append, write_text
from vrcpi_torch.tools.video import Clip

EVENTS = "events.out.tfevents"

# The front page. A chart has one curve, because TensorBoard gives all of a run's the same colour.
LAYOUT = {
    "1 Is it learning": {
        "Training return": "train_return",
        "Greedy return": "greedy_return",
        "Stochastic return": "stochastic_return",
        "Episode length": "episode_length",
    },
    "2 Is the algorithm healthy": {
        "Advantage of the oracle's policy": "advantage",
        "Oracle shortfall": "oracle_shortfall",
        "Critic error": "critic_error",
        "Entropy": "entropy",
        "Mixture size": "mixture_size",
        "Effective rows": "effective_rows",
        "Hessian term's share": "hessian_share",
        "Share of it that is used, β": "hessian_beta",
    },
    "3 Where does the time go": {
        "Steps per second": "steps_per_second",
        "Share in rollouts": "time_rollout",
        "Share in the critic": "time_critic",
        "Share in the oracle": "time_oracle",
    },
}
EXACT = {"Local gap": "local_gap", "V* − V": "global_gap", "Error of v_t": "gradient_error"}


def tag(name: str) -> str:
    """TensorBoard sorts its groups by name, hence the numbers."""
    if is_own(name):
        return f"0-yours/{name}"
    if name.endswith(("_return", "_gap", "_length")):
        return f"1-learning/{name}"
    return f"3-time/{name}" if name.startswith("time_") or "second" in name else f"2-health/{name}"


class Dashboard:
    """Opened at `step`, it forgets whatever an earlier process logged after that step.

    It writes the events itself, since `SummaryWriter` meets a full disk in a thread of its own.
    """

    def __init__(self, folder: Path, config: Config, step: int, exact: bool) -> None:
        self._lines, self._events = folder / METRICS, _new_event_file(folder)
        kept = [row for row in read_metrics(folder) if row["step"] <= step]
        write_text(self._lines, "".join(json.dumps(row) + "\n" for row in kept))
        self.last_row = kept[-1] if kept else {}
        self._add(0, file_version="brain.Event:2")
        self._add(step + 1, session_log=SessionLog(status=SessionLog.START))
        layout = {
            question: {title: ["Multiline", [f"{tag(name)}$"]] for title, name in charts.items()}
            for question, charts in (LAYOUT | ({"4 Exact values": EXACT} if exact else {})).items()
        }
        self._add(0, summary=summary.custom_scalars(layout))
        text = indent(to_yaml(config), "    ")  # indented, it is not read as Markdown
        self._add(step, summary=summary.text("settings", text))
        settings = config.flat() | {"algo": config.algo.variant, "run_dir": None}
        simple = {k: v for k, v in settings.items() if isinstance(v, int | float | str)}
        # Only the values: TensorBoard then takes its columns from all runs, not from the first.
        self._add(step, summary=summary.hparams(simple, {})[1])

    def log(self, row: Metrics) -> None:
        append(self._lines, f"{json.dumps(row)}\n".encode())
        names = row.keys() - {"step", "iteration"}
        values = [Summary.Value(tag=tag(name), simple_value=row[name]) for name in names]
        self._add(int(row["step"]), summary=Summary(value=values))

    def show(self, step: int, clip: Clip) -> None:
        """As an image, since TensorBoard plays GIFs and `add_video` needs an old moviepy."""
        image = Summary.Image(width=clip.width, height=clip.height, encoded_image_string=clip.gif)
        value = Summary.Value(tag="1-learning/policy", image=image)
        self._add(step, summary=Summary(value=[value]))

    def _add(self, step: int, **content: object) -> None:
        event, record = Event(wall_time=time.time(), step=step, **content), io.BytesIO()
        RecordWriter(record).write(event.SerializeToString())
        append(self._events, record.getvalue())


def _new_event_file(folder: Path) -> Path:
    """TensorBoard reads the files in the order of their names, whatever the hosts' clocks said.

    Read late, an earlier file would purge a later one's steps.
    """
    stamps = [int(path.name.split(".")[3]) for path in folder.glob(f"{EVENTS}.{'[0-9]' * 10}.*")]
    return folder / f"{EVENTS}.{max([int(time.time()), *(each + 1 for each in stamps)])}.vrcpi"
