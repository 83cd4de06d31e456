import json
import shutil

import pytest
from safetensors.torch import load_file

from experiments import report, run
from experiments.grid import DATASETS, FEW_SHOT_IMAGES, GRID, UCM_TRAINING_IMAGES, Experiment
from modeling_rscap.app.cli import build_parser, main
from modeling_rscap.data import Sample
from modeling_rscap.trainers.settings import given_settings, resolve_settings
from modeling_rscap.trainers.training_data import nested_subset


def settings_of(experiment):
    words = ["train", experiment.method, "--output_dir", "out", *experiment.flags.split()]
    given = given_settings(build_parser("train").parse_args(words))
    return resolve_settings(experiment.method, experiment.recipe, {**given, "seed": experiment.seed})


def test_every_experiment_has_its_own_name_and_settings():
    assert len({each.name for each in GRID}) == len(GRID)
    assert len({(each.method, each.dataset, settings_of(each)) for each in GRID}) == len(GRID)
    assert {row["name"] for row in run.read_rows(run.RESULTS)} <= {each.name for each in GRID}


def test_a_few_shot_run_gets_the_number_of_images_in_its_name():
    samples = [Sample(str(index), (), None) for index in range(UCM_TRAINING_IMAGES)]
    fractions = [settings_of(each).train_fraction for each in GRID if each.variant.endswith(" images")]
    assert tuple(len(nested_subset(samples, fraction, 0)) for fraction in fractions) == FEW_SHOT_IMAGES


def test_the_pages_are_those_that_the_results_give():
    for path, text in report.pages(run.read_rows(run.RESULTS)).items():
        assert path.read_text(encoding="utf-8") == text, "run python -m experiments.report"


@pytest.mark.skipif(not shutil.which("java"), reason="METEOR needs Java")
def test_a_row_holds_the_test_scores_and_is_never_made_twice(scenes, tmp_path, monkeypatch):
    monkeypatch.setitem(DATASETS, "scenes", (scenes.name, "random"))
    monkeypatch.setattr(run, "_rscap", main)
    monkeypatch.setattr(run, "_commit", lambda: "abc")
    experiment, results = Experiment("demo", "sfrc", "scenes", flags="--max_steps 20"), tmp_path / "results.csv"
    run.run_grid([experiment, experiment], scenes.parent, tmp_path, results)
    [row] = run.read_rows(results)
    scored = json.loads((tmp_path / "demo.sfrc.scenes.0.test/metrics.json").read_text())
    assert scored["protocol"]["split"] == "test"
    assert float(row["meteor"]) == round(scored["scores"]["meteor"], 4) > 0
    assert float(row["baseline_cider_d"]) == round(scored["baseline"]["scores"]["cider_d"], 4)


@pytest.mark.skipif(not shutil.which("java"), reason="METEOR needs Java")
def test_an_experiment_takes_the_encoder_of_its_datasets_pretraining_run(scenes, tmp_path, monkeypatch):
    monkeypatch.setitem(DATASETS, "scenes", (scenes.name, "random"))
    monkeypatch.setattr(run, "_rscap", main)
    monkeypatch.setattr(run, "_commit", lambda: "abc")
    flags = "--max_steps 2 --no-train_encoder --train_fraction 0.5"
    experiment = Experiment("demo", "sfrc", "scenes", flags=flags, pretraining="--max_steps 2")
    assert run.run_experiment(experiment, scenes.parent, tmp_path)["backbone"] == "tiny-resnet"
    encoder = load_file(tmp_path / "demo.encoder.scenes.0/pretrain/backbone/model.safetensors")
    captioner = load_file(tmp_path / "demo.sfrc.scenes.0/model.safetensors")
    assert all(captioner[f"backbone.{name}"].equal(weight) for name, weight in encoder.items())
