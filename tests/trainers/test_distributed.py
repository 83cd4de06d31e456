import json
import multiprocessing
import os
import socket
import subprocess
import sys
from dataclasses import asdict
from itertools import islice
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from modeling_rscap.trainers.batches import Batches
from tests.trainers.runs import EVERY_STAGE, command, logged, train, weights

ONE_STEP = "--no-train_encoder --dropout 0 --max_steps 1 --batch_size 9 --max_grad_norm 0"
ONE_EPOCH = "--no-train_encoder --dropout 0 --epochs 1 --learning_rate 1e-9"


def launch(*machines):
    """Start `accelerate launch` once for each list of arguments, as one group of two processes, and wait for all."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    environment = {**os.environ, "ACCELERATE_USE_CPU": "true", "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    group = f"--multi_gpu --num_processes 2 --main_process_ip 127.0.0.1 --main_process_port {port}".split()
    launcher = [sys.executable, "-m", "accelerate.commands.launch", *group]
    launches = [subprocess.Popen([*launcher, *arguments], env=environment) for arguments in machines]
    try:
        assert [process.wait(timeout=400) for process in launches] == [0] * len(launches)
    finally:
        for process in launches:
            process.terminate()


@pytest.fixture(scope="module")
def group_runs(scenes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("group")
    runs = {"stages": EVERY_STAGE, "step": ONE_STEP, "epoch": ONE_EPOCH}
    commands = [command(scenes, folder / name, f"{flags} --cache_dir {folder}") for name, flags in runs.items()]
    (folder / "commands.json").write_text(json.dumps(commands))
    launch([Path(__file__).with_name("run_in_group.py"), folder / "commands.json"])
    return folder


def gradient_average(run, step):
    """Adam's first moment. Its update is nearly the gradient's sign, so the weights would hide a wrong scale."""
    state = torch.load(run / "cross_entropy" / f"checkpoint-{step}" / "optimizer.pt")["state"]
    return [moments["exp_avg"] for moments in state.values()]


def test_two_processes_run_every_stage_with_a_last_batch_of_one(group_runs):
    for stage in ("pretrain", "cross_entropy", "scst"):
        assert (group_runs / "stages" / stage / "checkpoint-6" / "rng_state_1.pth").exists()
    assert len(logged(group_runs / "stages", "scst", "eval_cider_d")) == 3


@pytest.mark.parametrize(("name", "flags", "steps"), [("step", ONE_STEP, 1), ("epoch", ONE_EPOCH, 3)])
def test_two_processes_and_accumulation_take_the_steps_of_one(scenes, group_runs, tmp_path, name, flags, steps):
    alone = train(scenes, tmp_path / "alone", flags)
    in_parts = train(scenes, tmp_path / "parts", f"{flags} --gradient_accumulation_steps 4")
    for run in (group_runs / name, in_parts):
        assert_close(gradient_average(run, steps), gradient_average(alone, steps), rtol=1e-4, atol=1e-7)
        for logged_name in ("loss", "eval_cider_d"):
            expected = logged(alone, "cross_entropy", logged_name)
            assert logged(run, "cross_entropy", logged_name) == pytest.approx(expected, rel=1e-5)


def test_two_machines_with_a_feature_cache_each(scenes, tmp_path):
    script = Path(__file__).parents[2] / "training" / "sfrc.py"

    def machine(rank):
        flags = f"{EVERY_STAGE} --max_steps 2 --no-train_encoder --cache_dir {tmp_path / f'cache{rank}'}"
        arguments = command(scenes, tmp_path / "run", flags)[2:]
        return ["--num_machines", "2", "--machine_rank", str(rank), "--same_network", script, *arguments]

    launch(machine(0), machine(1))
    assert (tmp_path / "run" / "scst" / "checkpoint-2" / "rng_state_1.pth").exists()
    assert "decoder.recurrent_gates.weight" in weights(tmp_path / "run")
    assert [len(list((tmp_path / f"cache{rank}").rglob("*.npy"))) for rank in (0, 1)] == [41, 41]


@pytest.mark.parametrize("workers", [0, 2])
def test_inputs_belong_to_their_share_over_a_continued_epoch_later_ones_and_one_cut_short(workers):
    batches = Batches(asdict, 7, 2, 0, workers=workers)
    for epoch, skipped, taken in [(0, 3, 1), (1, 0, 4), (2, 0, 4), (3, 0, 2), (4, 0, 4), (4, 0, 4), (9, 0, 4)]:
        batches.epoch, batches.skipped = epoch, skipped
        found = [[inputs["epoch"], *inputs["images"]] for inputs in islice(batches, taken)]
        assert found == [[epoch, *share.images] for share in islice(batches.shares(), taken)]
    batches.close()
    assert not multiprocessing.active_children()


def test_a_worker_changes_no_weight_in_any_stage(scenes, tmp_path):
    alone, helped = (train(scenes, tmp_path / f"{n}", f"{EVERY_STAGE} --workers {n}") for n in (0, 1))
    assert_close(weights(helped), weights(alone), rtol=0, atol=0)
    assert logged(helped, "scst", "loss") == logged(alone, "scst", "loss")


@given(st.integers(1, 40), st.integers(1, 12), st.integers(1, 3), st.integers(1, 4))
def test_each_image_comes_once_an_epoch_and_all_processes_keep_step(count, batch_size, parts, processes):
    shares = [list(Batches(None, count, batch_size, 0, parts, rank, processes).shares()) for rank in range(processes)]
    assert len({len(own) for own in shares}) == 1
    assert all(share.images for own in shares for share in own)
    assert sorted(image for own in shares for share in own if share.scale for image in share.images) == [*range(count)]
