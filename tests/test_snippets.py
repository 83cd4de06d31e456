"""Runs what the README, the publishing and serving pages and the model cards tell a reader to type.

The reader has `tile.jpg`, `scene.tif`, a dataset in `my-tiles`, a model in `runs/pmm`, the Hub account `you`, and a
server on port 7860. Every model is tiny, and training is cut to a few steps. A block is left out only if the line
above it is `<!-- not run: the reason -->`; its `rscap` commands must still parse.
"""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import pytest
from markdown_it import MarkdownIt
from PIL import Image

from model_cards import regenerate
from modeling_rscap.app.cli import build_parser, main
from modeling_rscap.data import DatasetOptions, load_corpus
from tests.app.serving.running import serving
from tests.bundled.tiny import use_tiny_bundle
from tests.hub.stand_in import stand_in_hub
from tests.imagery.rasters import UTM, write_raster

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / name for name in ("README.md", "docs/publishing.md", "docs/serving.md")]
SHELLS = ("bash", "sh", "shell")
# Installing, logging in and running the checks themselves.
PASSED_OVER = re.compile(r"(pip|git|cd|make|source|\.|hf|pytest|ruff|mypy|python3? -m (venv|pip|pytest))( |$)")


def blocks(page, *languages):
    """Each block's code, and whether it is to be run."""
    tokens = MarkdownIt().parse(page.read_text(encoding="utf-8"))
    return [
        (token.content, not before.content.startswith("<!-- not run:"))
        for before, token in zip([tokens[0], *tokens], tokens, strict=False)
        if token.type == "fence" and token.info in languages
    ]


def commands(page):
    for code, runs in blocks(page, *SHELLS):
        for line in code.replace("\\\n", " ").splitlines():
            line = re.sub(r"^accelerate launch .*training/(\w+)\.py", r"rscap train \1", line)
            if (words := shlex.split(line, comments=True)) and not PASSED_OVER.match(line):
                yield words, runs


def run_command(words):
    if words[0] != "rscap":
        subprocess.run(words, check=True)
    elif words[1] == "serve":
        with serving(*words[2:]) as server, urlopen(f"{server.url}/health") as reply:
            assert json.load(reply)["status"] == "ok"
    else:
        briefly = ["--recipe", "demo", "--max_steps", "3"] * (words[1] == "train")
        assert main([*words[1:], *briefly]) == 0, words


def run_python(pages, prelude, hub, edit=str):
    """In one new process, each page in a namespace of its own. Returns what they print."""
    codes = [edit("\n".join(code for code, runs in blocks(page, "python") if runs)) for page in pages]
    script = f"{prelude}\nfor code in {codes!r}: exec(code, {{'__name__': '__main__'}})"
    environment = hub.environment(Path("hub-home").absolute())
    result = subprocess.run([sys.executable, "-P", "-c", script], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture
def bundle(trained_pmm, scenes, tmp_path, monkeypatch):
    """Moves to the reader's folder."""
    monkeypatch.chdir(tmp_path)
    tile = Image.open(scenes / load_corpus(DatasetOptions(str(scenes))).split("test")[0].id)
    tile.save("tile.jpg")
    write_raster("scene.tif", np.tile(tile, (3, 3, 1)), **UTM)
    return use_tiny_bundle(monkeypatch, trained_pmm, tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_commands_and_python_run(page, bundle, trained_pmm, scenes):
    shutil.copytree(scenes, "my-tiles")
    typed = list(commands(page))
    if not any(runs and "--output_dir runs/pmm " in shlex.join([*words, ""]) for words, runs in typed):
        shutil.copytree(trained_pmm, "runs/pmm")
    with stand_in_hub() as hub, serving() as server:

        def on_our_port(text):
            return text.replace("127.0.0.1:7860", f"127.0.0.1:{server.port}")

        for words, runs in typed:
            if runs:
                run_command([on_our_port(word) for word in words])
            elif words[0] == "rscap":
                build_parser(words[1]).parse_args(words[1:])
        if code := "".join(code for code, _ in blocks(page, "python")):
            prelude = f"from modeling_rscap import bundled; bundled.FOLDER = bundled.Path({str(bundle)!r})"
            run_python([page], prelude if "Captioner" in code or "load_model" in code else "", hub, on_our_port)


def test_every_cards_python_runs_without_our_package(bundle, trained_sfrc, trained_pmm, tmp_path, monkeypatch):
    monkeypatch.setattr(regenerate, "FOLDER", tmp_path)
    assert regenerate.main(["--sfrc", str(trained_sfrc), "--pmm", str(trained_pmm), "--note", "A note."]) == 0
    fresh = sorted(tmp_path.glob("*.md"))
    assert ["A note." in card.read_text() for card in fresh] == [False, True, True]
    for card in fresh:
        model = ["--model", str(trained_sfrc)] * ("sfrc" in card.name)
        assert main(["export", "--output_dir", card.stem, *model]) == 0
    cards = [*fresh, *ROOT.glob("model_cards/rscap-*.md")]
    with stand_in_hub() as hub:
        printed = run_python(cards, "import sys; sys.modules['modeling_rscap'] = None", hub).splitlines()
    assert len(printed) == 2 * len(cards)
    assert all(repr(best) in three for best, three in zip(printed[::2], printed[1::2], strict=True))
