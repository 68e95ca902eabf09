"""Damaged files and full disks: never other weights, never a traceback."""

import errno
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.experiment.tiny import WORDS, answers, files_up_to, tiny
from tests.support import assert_same_run
from vrcpi_torch import UsageError, load_policy
from vrcpi_torch.checkpoints import archive
from vrcpi_torch.experiment.folder import read_config, read_metrics
from vrcpi_torch.report.curves import read_runs

STRAY = [b"42", b"[]", b"{}", b"null", b'{"step": "x"}', b'{"note": 1}', b"\xff\x00", b'{"step": 3']


def damage(file, rng):
    data = file.read_bytes()
    at = int(rng.integers(len(data)))
    kinds = [
        None,
        b"",
        data[:at],
        data[:at] + bytes(len(data[at : at + 512])) + data[at + 512 :],
        data[:at] + bytes([data[at] ^ 0x80]) + data[at + 1 :],
        data + STRAY[rng.integers(len(STRAY))] + b"\n",
    ]
    damaged = kinds[rng.integers(len(kinds))]
    file.unlink() if damaged is None else file.write_bytes(damaged)


def test_a_damaged_folder_gives_its_own_weights_or_one_line(vrcpi):
    vrcpi("train", *WORDS, "steps=64", "run_dir=whole")
    vrcpi("train", *WORDS, "steps=48", "run_dir=sound")
    own = [answers(load_policy(Path("sound", name))) for name in (archive.LAST, archive.BEST)]
    names = [archive.LAST, archive.BEST, "config.yaml", "metrics.jsonl", "task.txt", "events*"]
    rng, statuses = np.random.default_rng(0), set()
    for case in range(30):
        folder = Path(shutil.copytree("sound", str(case)))
        hit = rng.choice(names, 2, replace=False).tolist()
        for name in hit:
            damage(next(folder.glob(name)), rng)
        left_out = []
        try:
            used = read_runs([folder], None, lambda *why, into=left_out: into.append(why))
            assert len(used + left_out) == 1
            assert answers(load_policy(folder)) in own
        except UsageError as error:
            assert str(folder) in str(error) and "\n" not in str(error)
        outcome = vrcpi.attempt("train", f"resume={folder}", "steps=64")
        statuses.add(outcome.status)
        if outcome.status:
            assert archive.LAST in hit and len(outcome.err.splitlines()) == 1
        else:
            assert_same_run("whole", folder)
            assert (read_config(folder).steps, read_metrics(folder)[-1]["step"]) == (64, 64)
    assert statuses == {0, 2}


def test_damage_inside_a_tensor_or_its_entry_is_noticed():
    torch.serialization.set_crc32_options(False)  # a program's own choice must not switch it off
    try:
        tiny().learn(16).policy.save("policy.pt")
    finally:
        torch.serialization.set_crc32_options(True)
    load_policy("policy.pt")
    data = Path("policy.pt").read_bytes()
    with zipfile.ZipFile("policy.pt") as entries:
        tensors = [each for each in entries.infolist() if "/data/" in each.filename]
        largest = max(tensors, key=lambda each: each.file_size)
        inside = data.index(entries.read(largest))
    attributes = data.rindex(largest.filename.encode() + b"PK") - 8
    for at, new in ((inside, bytes(512)), (attributes, b"\x10")):
        Path("damaged.pt").write_bytes(data[:at] + new + data[at + len(new) :])
        with pytest.raises(UsageError, match=r"damaged\.pt is cut off or damaged"):
            load_policy("damaged.pt")


def test_a_damaged_best_checkpoint_is_named_and_then_replaced(vrcpi):
    vrcpi("train", *WORDS, "steps=16", "run_dir=run")
    Path("run", archive.BEST).write_bytes(bytes(100))
    assert "such as the run's last.pt" in vrcpi.error("evaluate", "checkpoint=run")
    vrcpi("train", "resume=run")
    assert load_policy("run").origin.endswith("best.pt (step 16)")


@pytest.mark.parametrize("name", ["metrics.jsonl", "events.out", "best.pt", "last.pt"])
def test_after_a_full_disk_the_same_command_goes_on(vrcpi, monkeypatch, name):
    words = *WORDS, "steps=96", "checkpoint_every=32"
    vrcpi("train", *words, "run_dir=whole")
    replace, open_ = Path.replace, Path.open

    def fill(path, writes):
        if writes and path.name.startswith(name) and len(read_metrics(Path("run"))) >= 3:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", lambda a, b: fill(b, True) or replace(a, b))
        patch.setattr(
            Path, "open", lambda a, mode="r", **k: fill(a, "a" in mode) or open_(a, mode, **k)
        )
        patch.setattr("vrcpi_torch.evaluation.Evaluation.score", 1.0)  # each is a new best
        line = vrcpi.error("train", *words, "run_dir=run")
    assert name in line and "No space left" in line
    assert "Opened run" in vrcpi("train", *words, "run_dir=run")
    assert_same_run("whole", "run")
    assert "holds a run" in vrcpi.error("train", *words, "run_dir=run")


def test_a_study_goes_on_after_a_full_disk(vrcpi):
    words = "tune", *WORDS, "steps=16", "rescore=2", "trials=2", "output=study"
    with files_up_to(2500):
        assert "Cannot write study/study.log" in vrcpi.error(*words)
    assert not Path("study/study.log").read_bytes().endswith(b"\n")
    assert "trial 2 of 2" in vrcpi(*words)
    Path("study/study.log").write_bytes(b"\0\n" + Path("study/study.log").read_bytes())
    assert "study.log is damaged" in vrcpi.error(*words)
