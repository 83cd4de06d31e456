"""`rscap caption` with a really trained model. The tests in `bulk/` cover the rest with a stand-in."""

import json
import os
import socket
import subprocess
import sys

import numpy as np
import pytest

from modeling_rscap.app.captioner import Captioner
from modeling_rscap.app.cli import main
from modeling_rscap.imagery import read_rgb
from tests.imagery.rasters import UTM, write_raster


@pytest.fixture
def tiles(scenes):
    return sorted(scenes.glob("*.png"))[:6]


@pytest.fixture
def mosaic(tiles, tmp_path):
    pixels = np.hstack([read_rgb(path) for path in tiles]).astype(np.uint16) * 8
    return [write_raster(tmp_path / "mosaic.tif", pixels, **UTM), "--tile_size", pixels.shape[0]]


def test_files_and_the_tiles_of_a_scene_get_the_models_captions(trained_pmm, tiles, mosaic, capsys):
    expected = Captioner.load(trained_pmm).caption([read_rgb(path) for path in tiles])
    words = ["caption", *tiles, *mosaic, "--value_range", 0, 2040, "--model", trained_pmm, "--format", "jsonl"]
    assert main(list(map(str, words))) == 0
    rows = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [row["image"] for row in rows[:6]] == list(map(str, tiles))
    assert [row["caption"] for row in rows] == [caption.text for caption in expected] * 2
    assert [row["score"] for row in rows] == pytest.approx([caption.score for caption in expected] * 2, abs=1e-3)


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_two_processes_write_what_one_does(trained_pmm, tiles, mosaic, tmp_path):
    words = list(map(str, ["caption", *tiles, *mosaic, "--model", trained_pmm, "--batch_size", 5, "--device", "cpu"]))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = f"--multi_gpu --num_processes 2 --main_process_ip 127.0.0.1 --main_process_port {port} -m modeling_rscap"
    result = subprocess.run(
        [sys.executable, "-m", "accelerate.commands.launch", *launch.split(), *words, "--output", tmp_path / "two.txt"],
        env={**os.environ, "ACCELERATE_USE_CPU": "true", "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0, result.stderr
    assert "Wrote 12 caption(s). 2 processes shared the work." in result.stderr
    assert main([*words, "--output", str(tmp_path / "one.txt")]) == 0
    assert (tmp_path / "two.txt").read_text() == (tmp_path / "one.txt").read_text()
