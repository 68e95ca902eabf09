"""`vrcpi tune`."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import fmean

from vrcpi_torch.assembly import suited_to_its_task
from vrcpi_torch.cli import shell
from vrcpi_torch.cli.compose import compose_run
from vrcpi_torch.cli.options import TuneOptions
from vrcpi_torch.cli.words import parse
from vrcpi_torch.config.text import to_yaml
from vrcpi_torch.errors import UsageError
from vrcpi_torch.system.files import readable, write_text
from vrcpi_torch.system.imports import require_extra
from vrcpi_torch.theory.intervals import mean_interval


def run(words: Sequence[str]) -> int:
    values = parse(words)
    options = TuneOptions.take(values)
    space = {
        k.removeprefix("space."): values.pop(k) for k in list(values) if k.startswith("space.")
    }
    config = compose_run(values)
    require_extra("optuna", "tune", "vrcpi tune")
    from vrcpi_torch.experiment import tuning

    if not config.evaluation.episodes:
        raise UsageError("Trials are judged by evaluations. Set evaluation.episodes above 0.")
    default = Path("runs", f"tune_{readable(config.env.id or '')}")
    folder = Path(options.output or config.run_dir or default).expanduser()
    searched = space or tuning.default_space(suited_to_its_task(config), set(values))
    best = tuning.search(config, searched, options.trials, folder, partial(print, flush=True))
    winner = config.with_values(best, allow_idle=True)
    write_text(folder / "best.yaml", to_yaml(winner, only_given=True))
    print(
        "Winner:",
        *(f"{k}={v:.3g}" if isinstance(v, float) else f"{k}={v}" for k, v in best.items()),
    )
    print(f"The mean of a run's evaluations, on {options.rescore} fresh seeds:", flush=True)
    for name, contender in {"winner": winner, "before": config}.items():
        scores = tuning.rescore(contender, options.rescore)
        interval = "{:.5g} to {:.5g}".format(*mean_interval(scores) or ())
        print(f"  {name} {fmean(scores):.5g} (95%: {interval})", flush=True)
    print("Train:", shell.own_command("train", f"config={folder / 'best.yaml'}"))
    return 0
