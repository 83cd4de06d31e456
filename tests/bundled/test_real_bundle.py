"""The bundled model itself. These skip where its backbone is neither cached nor within reach."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from modeling_rscap import bundled
from modeling_rscap.app.captioner import Captioner
from modeling_rscap.app.cli import main
from modeling_rscap.bundled.__main__ import MAX_BYTES
from modeling_rscap.data import DatasetOptions, load_corpus
from modeling_rscap.imagery import read_rgb
from modeling_rscap.metrics import score

ROOT = Path(__file__).parents[2]

pytestmark = pytest.mark.skipif(not (bundled.FOLDER / bundled.RECORD).exists(), reason="no model is bundled")


@pytest.fixture(scope="module")
def captioner():
    try:
        return Captioner.load(None)
    except bundled.BackboneUnavailableError:
        pytest.skip("the backbone cannot be downloaded")


def test_it_is_small_and_has_a_score_on_each_test_split():
    assert (bundled.FOLDER / bundled.WEIGHTS).stat().st_size <= MAX_BYTES
    records = [evaluation["protocol"] for evaluation in bundled.read_record()["evaluations"]]
    assert sorted((record["dataset"], record["split"], record["protocol"]) for record in records) == [
        (name, "test", "official") for name in ("RSICD", "Sydney_captions", "UCM_captions")
    ]


def test_the_committed_card_is_the_one_that_export_writes(captioner, tmp_path):
    assert main(["export", "--output_dir", str(tmp_path / "rscap-bundled")]) == 0
    assert (tmp_path / "rscap-bundled/README.md").read_bytes() == (ROOT / "model_cards/rscap-bundled.md").read_bytes()


def test_it_reaches_its_floor_on_ucm_validation(captioner, real_data):
    corpus = load_corpus(DatasetOptions(str(real_data / "UCM_captions")))
    samples = corpus.split("validation")
    captions = [caption.text for caption in captioner.caption([corpus.read_rgb(sample) for sample in samples])]
    assert score(captions, [list(sample.captions) for sample in samples])["cider_d"] >= 3.3


def test_the_wheel_captions_a_real_image_outside_the_checkout(captioner, real_data, tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT / "modeling_rscap", source / "modeling_rscap", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    python = {"check": True, "cwd": tmp_path, "stdout": subprocess.PIPE}
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", source], **python)
    install = ["install", "--no-deps", "--no-index", "--no-compile", "--target", site, *source.glob("dist/*.whl")]
    subprocess.run([sys.executable, "-m", "pip", *install], **python)
    package = ROOT / "modeling_rscap"
    files = [path for path in package.rglob("*.*") if path.is_file() and path.suffix != ".pyc"]
    assert [path for path in files if not (site / path.relative_to(ROOT)).exists()] == []

    sample = load_corpus(DatasetOptions(str(real_data / "UCM_captions"))).split("validation")[0]
    image = shutil.copy(sample.source(), tmp_path / "tile.tif")
    python["env"] = {**os.environ, "PYTHONPATH": str(site)}
    where = subprocess.run([sys.executable, "-c", "import modeling_rscap as m; print(m.__file__)"], **python)
    assert where.stdout.startswith(bytes(site))
    result = subprocess.run([site / "bin/rscap", "caption", "tile.tif", "--format", "jsonl"], **python)
    assert json.loads(result.stdout)["caption"] == captioner.caption([read_rgb(image)])[0].text
