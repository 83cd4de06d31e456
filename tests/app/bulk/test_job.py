import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.imagery.rasters import UTM, noise, squares, write_raster

JOB = ("in", "--tile_size", 16, "--batch_size", 3)


@pytest.fixture(autouse=True)
def folder(namer):
    Path("in").mkdir()
    write_raster("in/a.tif", squares([[1, 2, 0], [4, 5, 6]]), **UTM)
    for level, name in enumerate("bcde", 7):
        write_raster(f"in/{name}.tif", squares([[level]]), **UTM)


def levels(text):
    return [int(json.loads(line)["caption"].split()[1]) for line in text.splitlines()]


def interrupt(caption, namer, after, *words):
    def stop():
        if namer.seen >= after:
            raise KeyboardInterrupt

    namer.before_batch = stop
    assert caption(*JOB, *words) == 130
    namer.before_batch = lambda: None


def test_rows_come_in_order_and_empty_tiles_are_counted(caption, capsys):
    assert caption(*JOB, "--format", "jsonl") == 0
    out, err = capsys.readouterr()
    assert levels(out) == [1, 2, 4, 5, 6, 7, 8, 9, 10]
    assert "9 caption(s); skipped 1 empty" in err


def test_rows_reach_the_file_while_the_job_runs(caption, namer):
    written = []
    Path("out.jsonl").touch()
    namer.before_batch = lambda: written.append(len(levels(Path("out.jsonl").read_text())))
    caption(*JOB, "--output", "out.jsonl", "--overwrite")
    assert written == [0, 2, 5, 8]


def test_unreadable_files_are_named_and_the_rest_captioned(caption, capsys):
    Path("in/b.tif").write_text("not an image")
    Image.fromarray(noise(16, 16)).save(cut := Path("in/bb.png"))
    cut.write_bytes(cut.read_bytes()[:300])
    assert caption("gone.png", *JOB, "--format", "jsonl") == 1
    out, err = capsys.readouterr()
    assert levels(out) == [1, 2, 4, 5, 6, 8, 9, 10]
    assert [err.count(name) for name in ("gone.png", "in/b.tif", "in/bb.png", "3 of 7")] == [1, 1, 1, 1]


def test_a_scene_cut_short_is_reported_once_with_the_place(caption, capsys):
    path = write_raster(Path("cut.tif"), squares([[1, 2], [3, 4], [5, 6]], 64), blockysize=16, **UTM)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert caption(path, "in/b.tif", "--tile_size", 64, "--format", "jsonl") == 1
    out, err = capsys.readouterr()
    assert levels(out) == [1, 2, 7]
    assert err.count("cut.tif: ") == 1 and "x=0, y=64" in err


@pytest.mark.parametrize("suffix", [".txt", ".jsonl", ".csv", ".geojson"])
@pytest.mark.parametrize("after", [2, 8])
def test_an_interrupted_job_continues_to_the_same_files(caption, namer, suffix, after):
    output = Path(f"out{suffix}")
    interrupt(caption, namer, after, "--output", output, "--map", "out.html")
    output.write_bytes(output.read_bytes()[:-7])  # as a power cut would leave it
    assert caption(*JOB, "--output", output, "--map", "out.html") == 0
    assert namer.seen == 9
    assert caption(*JOB, "--output", f"whole{suffix}", "--map", "whole.html") == 0
    assert output.read_bytes() == Path(f"whole{suffix}").read_bytes()
    assert Path("out.html").read_bytes() == Path("whole.html").read_bytes()
    assert not list(Path().glob("*.progress*"))


def test_a_file_edited_since_the_interruption_is_captioned_again(caption, namer):
    interrupt(caption, namer, 8, "--output", "out.jsonl")
    write_raster("in/b.tif", squares([[77]], 12), **UTM)
    assert caption(*JOB, "--output", "out.jsonl") == 0
    assert levels(Path("out.jsonl").read_text()) == [1, 2, 4, 5, 6, 77, 8, 9, 10]
    assert namer.seen == 10


def test_other_settings_do_not_continue_a_job(caption, namer, capsys):
    interrupt(caption, namer, 2, "--output", "out.jsonl")
    changed = (*JOB, "--output", "out.jsonl", "--num_beams", 7)
    assert caption(*changed) == 1
    assert "other settings (decoding)" in capsys.readouterr().err
    assert levels(Path("out.jsonl").read_text()) == [1, 2]
    assert caption(*changed, "--overwrite") == 0
    assert namer.seen == 2 + 9


def test_a_job_stopped_before_any_work_leaves_nothing(caption, namer):
    interrupt(caption, namer, 0, "--output", "out.jsonl")
    assert not list(Path().glob("out*"))


def test_a_second_job_cannot_write_the_same_output(caption, namer, capsys):
    def start_another():
        namer.before_batch = lambda: None
        assert caption(*JOB, "--output", "out.jsonl", "--overwrite") == 1

    namer.before_batch = start_another
    assert caption(*JOB, "--output", "out.jsonl") == 0
    assert "Another job is writing" in capsys.readouterr().err
    assert len(levels(Path("out.jsonl").read_text())) == 9


@pytest.mark.parametrize("flag, name", [("--output", "out.csv"), ("--map", "out.html")])
def test_an_existing_file_is_replaced_only_when_asked(caption, capsys, flag, name):
    Path(name).write_text("mine")
    assert caption(*JOB, flag, name) == 1
    assert "--overwrite" in capsys.readouterr().err and Path(name).read_text() == "mine"
    assert caption(*JOB, flag, name, "--overwrite") == 0
    assert "level 10" in Path(name).read_text()


def test_a_job_that_captions_nothing_leaves_no_file_and_destroys_none(caption):
    assert caption("in", "--bands", "9", "--output", "out.csv") == 1
    assert not list(Path().glob("out*"))
    Path("out.csv").write_text("mine")
    assert caption("in", "--bands", "9", "--output", "out.csv", "--overwrite") == 1
    assert Path("out.csv").read_text() == "mine"


@pytest.mark.parametrize(
    "words, cause",
    [
        (("--output", "in/a.tif", "--format", "csv", "--overwrite"), "is an image"),
        (("--output", "out.xlsx"), "--format"),
        (("--output", "same", "--map", "same"), "same file"),
        (("--batch_size", 0), "--batch_size"),
        (("--value_range", 5, 5), "--value_range"),
        (("--tile_size", "big"), "--tile_size"),
    ],
)
def test_mistakes_get_a_message(caption, capsys, words, cause):
    assert caption("in", *words) == 1
    assert cause in capsys.readouterr().err


def test_the_models_range_and_bands_are_used_unless_the_user_gives_others(caption, namer, capsys):
    write_raster("deep.tif", np.full((8, 8, 4), [100, 200, 400, 900], np.uint16))
    namer.trained.bands, namer.trained.value_range = (3, 2, 1), (0, 1020)
    for words in ((), ("--bands", "2,2,2"), ("--value_range", 0, 102_000)):
        assert caption("deep.tif", "--format", "jsonl", *words) == 0
    assert levels(capsys.readouterr().out) == [100, 50, 1]


def test_a_scene_far_coarser_than_the_models_needs_a_tile_size(caption, namer, capsys):
    namer.trained.ground_size, namer.trained.tile_pixels = 2.56, 256
    assert caption("in/a.tif") == 1
    assert "--tile_size 256" in capsys.readouterr().err
    assert caption("in/a.tif", "--tile_size", "8m") == 0
    assert capsys.readouterr().out.startswith("in/a.tif[16x16+0+0]\tlevel 1\n")
