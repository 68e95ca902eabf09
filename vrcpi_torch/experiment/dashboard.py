"""What a run shows: the same numbers in TensorBoard and in `metrics.jsonl`."""

import json
import time
from pathlib import Path
from textwrap import indent

from tensorboard.compat.proto.summary_pb2 import Summary
from torch.utils.tensorboard import SummaryWriter
from torch.utils.tensorboard.summary import hparams

from vrcpi_torch.config import Config
from vrcpi_torch.experiment.folder import METRICS, Metrics, config_text, read_metrics
from vrcpi_torch.system.files import write_text
from vrcpi_torch.tools.video import Clip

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
        "Weights at the clip": "hessian_clipped",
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
    if name.endswith(("_return", "_gap", "_length")):
        return f"1-learning/{name}"
    return f"3-time/{name}" if name.startswith("time_") or "second" in name else f"2-health/{name}"


class Dashboard:
    """Opened at `step`, it forgets whatever an earlier process logged after that step."""

    def __init__(self, folder: Path, config: Config, step: int, exact: bool) -> None:
        kept = [row for row in read_metrics(folder) if row["step"] <= step]
        write_text(folder / METRICS, "".join(json.dumps(row) + "\n" for row in kept))
        self.last_row = kept[-1] if kept else {}
        self._lines = (folder / METRICS).open("a", encoding="utf-8", buffering=1)
        _wait_for_a_later_name(folder)
        # An absolute path, because TensorBoard takes a leading "name://" for a remote store.
        self.writer = SummaryWriter(folder.resolve(), purge_step=step + 1, flush_secs=5)
        layout = LAYOUT | ({"4 Exact values": EXACT} if exact else {})
        self.writer.add_custom_scalars(
            {
                question: {
                    title: ["Multiline", [f"{tag(name)}$"]] for title, name in charts.items()
                }
                for question, charts in layout.items()
            }
        )
        text = indent(config_text(config), "    ")  # indented, it is not read as Markdown
        self.writer.add_text("settings", text, step)
        settings = config.flat() | {"algo": config.algo.variant, "run_dir": None}
        simple = {k: v for k, v in settings.items() if isinstance(v, int | float | str)}
        # Only the values: TensorBoard then takes its columns from all runs, not from the first.
        self._add(hparams(simple, {})[1], step)

    def log(self, row: Metrics) -> None:
        self._lines.write(json.dumps(row) + "\n")
        for name in row.keys() - {"step", "iteration"}:
            self.writer.add_scalar(tag(name), row[name], row["step"])

    def show(self, step: int, clip: Clip) -> None:
        """As an image, since TensorBoard plays GIFs and `add_video` needs an old moviepy."""
        image = Summary.Image(width=clip.width, height=clip.height, encoded_image_string=clip.gif)
        self._add(Summary(value=[Summary.Value(tag="1-learning/policy", image=image)]), step)

    def _add(self, summary: Summary, step: int) -> None:
        assert self.writer.file_writer is not None
        self.writer.file_writer.add_summary(summary, step)

    def close(self) -> None:
        self.writer.close()
        self._lines.close()


def _wait_for_a_later_name(folder: Path) -> None:
    """TensorBoard reads event files in the order of their names, which within one second is not
    the order of writing. Read late, an earlier file would purge a later one's steps."""
    while any(folder.glob(f"events.out.tfevents.{int(time.time())}.*")):
        time.sleep(0.05)
