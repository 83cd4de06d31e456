import json
import shutil

import pytest

from experiments import claims, report, run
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


def test_every_claim_has_its_runs_and_a_difference_that_is_their_scores():
    assert {claim.title for claim in claims.CLAIMS} == set(claims.PAIRS)
    scores = {row["name"]: float(row["cider_d"]) for row in run.read_rows(run.RESULTS)}
    measured = {(row["first"], row["second"]): float(row["cider_d"]) for row in run.read_rows(claims.DIFFERENCES)}
    pairs = [(claim.first.name, claim.second.name) for claim in claims.CLAIMS]
    expected = {(a, b): scores[a] - scores[b] for a, b in pairs if a in scores and b in scores}
    # The second run's per-image scores were not kept, as the results page says.
    del expected["paper.sfrc.ucm.sfrc.0", "paper.sfrc.ucm.no-ssl.0"]
    assert measured == pytest.approx(expected, abs=2e-4), "run python -m experiments.claims"


@pytest.mark.parametrize(
    ("gains", "verdict"), [([0.1, 0.2] * 10, "helps"), ([-0.1, -0.2] * 10, "harms"), ([1.1, -1] * 10, "within noise")]
)
def test_a_claim_is_judged_image_by_image_and_recorded_once(gains, verdict, tmp_path):
    claim, differences = claims.CLAIMS[0], tmp_path / "claims.csv"
    for experiment, added in ((claim.first, gains), (claim.second, [0] * 20)):
        (tmp_path / f"{experiment.name}.test").mkdir()
        entries = [{"cider_d": 1 + image / 4 + gain} for image, gain in enumerate(added)]
        (tmp_path / f"{experiment.name}.test/predictions.json").write_text(json.dumps(entries))
    for _ in range(2):
        claims.compare_runs(claims.CLAIMS, tmp_path, differences)
    [row] = run.read_rows(differences)
    assert float(row["cider_d"]) == pytest.approx(sum(gains) / 20)
    assert verdict in report.claims([row], []).splitlines()[-1]
