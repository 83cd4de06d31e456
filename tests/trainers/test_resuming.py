import errno
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock
from torch.testing import assert_close

from modeling_rscap.app.cli import main
from modeling_rscap.loading import load_model
from modeling_rscap.trainers import cross_entropy
from modeling_rscap.trainers.checkpoints import last_whole_checkpoint
from modeling_rscap.trainers.selection import BestWeights
from tests.trainers.runs import EVERY_STAGE, command, logged, train, weights

STAGES = ("pretrain", "cross_entropy", "scst")


def test_killed_in_each_stage_mid_epoch_and_mid_save_a_run_ends_bit_for_bit_the_same(scenes, tmp_path):
    flags = f"{EVERY_STAGE} --save_steps 2 --scst_search sample --gradient_accumulation_steps 2"
    whole, killed = tmp_path / "whole", tmp_path / "killed"
    # Epochs have 3 steps. These leave a stage to go on from its start, mid-epoch (2, 4) and an epoch's end (3).
    moments = [("training_step", 1), ("save_model", 3), ("_save_rng_state", 4), ("training_step", 5)]
    kills = [(stage, *moment) for stage in STAGES for moment in moments] + [("finish", None, None)]
    launches = [(command(scenes, whole, flags), None, None, None)]
    launches += [(command(scenes, killed, flags), *kill) for kill in [*kills, (None, None, None)]]
    script = Path(__file__).with_name("kill_and_continue.py")
    environment = {**os.environ, "OMP_NUM_THREADS": "1"}
    result = subprocess.run([sys.executable, script, json.dumps(launches)], env=environment, capture_output=True)
    assert json.loads(result.stdout.splitlines()[-1]) == [0, *[-9] * len(kills), 0], result.stderr.decode()

    files = sorted(path.relative_to(whole) for path in whole.rglob("*.safetensors"))
    assert files == sorted(path.relative_to(killed) for path in killed.rglob("*.safetensors"))
    assert Path("scst/checkpoint-6/teacher.safetensors") in files
    assert [file for file in files if (whole / file).read_bytes() != (killed / file).read_bytes()] == []
    assert logged(whole, "scst", "eval_cider_d") == logged(killed, "scst", "eval_cider_d")
    assert result.stderr.count(b"is not whole") == 6


@pytest.fixture(scope="module")
def finished(scenes, tmp_path_factory):
    return train(scenes, tmp_path_factory.mktemp("finished"), "--epochs 3")


def test_only_the_last_two_checkpoints_stay_and_each_is_a_model_folder(finished):
    checkpoints = sorted((finished / "cross_entropy").glob("checkpoint-*"))
    assert [checkpoint.name for checkpoint in checkpoints] == ["checkpoint-6", "checkpoint-9"]
    assert load_model(checkpoints[0])[0].config.model_type == "pmm"
    assert list((finished / "cross_entropy").rglob("events.out.tfevents*"))


@pytest.mark.parametrize("damage", [lambda data: data[:100], lambda data: bytes(len(data))])
def test_a_damaged_checkpoint_is_passed_over(finished, tmp_path, damage):
    stage = shutil.copytree(finished / "cross_entropy", tmp_path / "stage")
    file = stage / "checkpoint-9" / "optimizer.pt"
    file.write_bytes(damage(file.read_bytes()))
    assert last_whole_checkpoint(stage).name == "checkpoint-6"


def test_a_full_disk_gets_a_message_and_loses_nothing(scenes, finished, tmp_path, monkeypatch, capsys):
    def fill_up(self, checkpoint, save=BestWeights.save):
        if checkpoint.name == "checkpoint-6":
            raise OSError(errno.ENOSPC, "No space left on device")
        save(self, checkpoint)

    with monkeypatch.context() as patch:
        patch.setattr(BestWeights, "save", fill_up)
        assert main(command(scenes, tmp_path, "--epochs 3")) == 1
    assert "No space left" in capsys.readouterr().err
    assert_close(weights(train(scenes, tmp_path, "--epochs 3")), weights(finished), rtol=0, atol=0)


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_last_checkpoint(scenes, tmp_path, monkeypatch, capsys):
    factors, real_loss = iter([1, 1, 1, 1, float("nan")]), cross_entropy.summed_loss
    monkeypatch.setattr(cross_entropy, "summed_loss", lambda *args: real_loss(*args) * next(factors))
    assert main(command(scenes, tmp_path, "--epochs 3")) == 1
    assert "stopped being finite near step 5" in capsys.readouterr().err
    checkpoint = last_whole_checkpoint(tmp_path / "cross_entropy")
    assert checkpoint.name == "checkpoint-3"
    assert all(tensor.isfinite().all() for tensor in weights(checkpoint).values())


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("--save_steps 1", 0, "already holds this run"),
        ("--learning_rate 0.1", 1, "learning_rate was 0.008 and is now 0.1"),
        ("--split_seed 1", 1, "other images, captions or split"),
    ],
)
def test_a_finished_run_is_never_written_over(scenes, finished, capsys, flags, status, message):
    before = snapshot(finished)
    assert main(command(scenes, finished, f"--epochs 3 {flags}")) == status
    assert message in capsys.readouterr().err
    assert snapshot(finished) == before


def test_an_edited_caption_is_other_data(scenes, finished, tmp_path, capsys):
    metadata = shutil.copytree(scenes, tmp_path / "scenes") / "metadata.jsonl"
    metadata.write_text(metadata.read_text().replace("river", "stream"))
    assert main(command(metadata.parent, finished, "--epochs 3")) == 1
    assert "other images, captions or split" in capsys.readouterr().err


def test_a_folder_with_other_files_is_refused(scenes, tmp_path, capsys):
    (tmp_path / "config.json").write_text("mine")
    assert main(command(scenes, tmp_path)) == 1
    assert "not a training run's" in capsys.readouterr().err
    assert (tmp_path / "config.json").read_text() == "mine"


def test_a_second_launch_is_refused_while_the_first_runs(scenes, tmp_path, capsys):
    with FileLock(tmp_path / ".lock"):
        assert main(command(scenes, tmp_path)) == 1
    assert "another training run" in capsys.readouterr().err
