import json
import shutil

import pytest
from PIL import Image

from modeling_rscap.app.captioner import Captioner
from modeling_rscap.app.cli import main
from modeling_rscap.data import DatasetOptions, load_corpus
from modeling_rscap.metrics import score
from tests.trainers.runs import train


@pytest.fixture
def evaluate(scenes, trained_pmm, tmp_path, capsys):
    """Returns the results, or the error's text when a status other than 0 is expected."""

    def evaluate(*flags, model=trained_pmm, dataset=scenes, status=0):
        capsys.readouterr()
        places = ["--model", str(model), "--dataset", str(dataset), "--output_dir", str(tmp_path / "out")]
        assert main(["evaluate", *places, "--json", *flags]) == status
        output = capsys.readouterr()
        return output.err if status else json.loads(output.out)

    return evaluate


@pytest.fixture
def corpus(scenes):
    return load_corpus(DatasetOptions(str(scenes)))


def read(path):
    return json.loads(path.read_bytes())


def model_that_says(model, folder, **training_data):
    folder.mkdir()
    for file in filter(lambda path: path.is_file(), model.iterdir()):
        shutil.copy(file, folder)
    config = read(folder / "config.json")
    config["training_data"] |= training_data
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def dataset_of(folder, samples, splits):
    """The same pixels under other names and in another format."""
    folder.mkdir()
    rows = []
    for number, (sample, split) in enumerate(zip(samples, splits, strict=True)):
        Image.open(sample.source()).save(folder / f"copy{number}.tif")
        rows.append({"file_name": f"copy{number}.tif", "captions": sample.captions, "split": split})
    (folder / "metadata.json").write_text(json.dumps(rows))
    return folder


@pytest.mark.parametrize("method", ["pmm", "sfrc"])
def test_the_files_hold_the_models_captions_and_their_scores(evaluate, corpus, tmp_path, request, method):
    model, test = request.getfixturevalue(f"trained_{method}"), corpus.split("test")
    results = evaluate("--num_beams", "2", model=model)
    expected = [
        caption.text for caption in Captioner.load(model).caption(list(map(corpus.read_rgb, test)), num_beams=2)
    ]
    predictions = read(tmp_path / "out/predictions.json")
    assert [(row["image"], row["caption"]) for row in predictions] == list(
        zip([s.id for s in test], expected, strict=True)
    )
    assert results == read(tmp_path / "out/metrics.json")
    assert results["scores"] == score(expected, [sample.captions for sample in test])
    assert sum(row["cider_d"] for row in predictions) / len(test) == pytest.approx(results["scores"]["cider_d"])
    assert results["protocol"]["decoding"]["num_beams"] == 2
    assert "max_new_tokens" in results["protocol"]["decoding"]
    report = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "validation CIDEr-D" in report
    assert ("attention for" in report) == (method == "pmm")


def test_the_baseline_is_what_rscap_score_makes_of_its_file(evaluate, scenes, corpus, tmp_path, capsys):
    results, out = evaluate("--baseline"), tmp_path / "out"
    assert {row["caption"] for row in read(out / "baseline.json")} <= {
        c for s in corpus.split("train") for c in s.captions
    }
    files = [str(out / "predictions.json"), "--against", str(out / "baseline.json")]
    assert main(["score", *files, "--dataset", str(scenes), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["against"] == results["baseline"] | {"name": "baseline.json"}
    assert "baseline" not in evaluate()
    assert not (out / "baseline.json").exists()


def test_the_baseline_has_only_the_share_that_the_model_had(evaluate, trained_pmm, tmp_path):
    evaluate("--baseline", model=model_that_says(trained_pmm, tmp_path / "few", train_fraction=2 / 160))
    assert len({row["caption"] for row in read(tmp_path / "out/baseline.json")}) <= 2


def test_the_models_own_split_is_the_default(evaluate, trained_pmm, tmp_path):
    model = model_that_says(trained_pmm, tmp_path / "seed3", split_seed=3)
    assert evaluate("--seen_images", "score", model=model)["protocol"]["split_seed"] == 3
    assert evaluate("--split_seed", "0", model=model)["protocol"]["split_seed"] == 0


@pytest.mark.parametrize(
    "flags", [["--split_seed", "1"], ["--split", "train"], ["--split", "train", "--bands", "3,2,1"]]
)
def test_training_images_are_refused(evaluate, tmp_path, flags):
    error = evaluate(*flags, status=1)
    assert "the model was trained on" in error
    assert "--protocol random --split_seed 0" in error
    assert not (tmp_path / "out").exists()


def test_a_training_image_is_known_in_another_dataset(evaluate, corpus, tmp_path):
    samples = [corpus.split("train")[0], *corpus.split("test")[:3]]
    other = dataset_of(tmp_path / "other", samples, ["test"] * 4)
    assert "1 of these 4 images, so a score would overstate it: 'copy0.tif'" in evaluate(dataset=other, status=1)
    record = evaluate("--seen_images", "skip", dataset=other)["protocol"]
    assert (record["protocol"], record["images"], record["images_left_out"]) == ("official", 3, 1)
    record = evaluate("--seen_images", "score", dataset=other)["protocol"]
    assert (record["images"], record["images_seen_in_training"]) == (4, 1)
    assert "was trained on 1 of these" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def test_the_baseline_never_finds_a_scored_image_among_its_neighbours(evaluate, corpus, tmp_path):
    other = dataset_of(tmp_path / "other", corpus.split("test")[:2] * 2, ["test", "test", "train", "train"])
    assert "not among those being scored" in evaluate("--baseline", dataset=other, status=1)


def test_mistakes_are_explained(evaluate, corpus, tmp_path):
    assert "num_beams must be" in evaluate("--num_beams", "0", status=1)
    assert "trained on 160 of these 160" in evaluate("--split", "train", "--seen_images", "skip", status=1)
    other = dataset_of(tmp_path / "other", corpus.split("test")[:2], ["test"] * 2)
    (other / "copy1.tif").write_bytes(b"")
    assert "copy1.tif" in evaluate(dataset=other, status=1)


def test_someone_elses_files_are_not_replaced(evaluate, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/predictions.json").write_text("mine")
    assert "name another --output_dir" in evaluate(status=1)
    assert (tmp_path / "out/predictions.json").read_text() == "mine"


def test_the_models_bands_serve_only_its_own_dataset(evaluate, trained_pmm, corpus, tmp_path):
    swapped = model_that_says(trained_pmm, tmp_path / "swapped")
    processor = read(swapped / "processor_config.json")
    processor["image_processor"]["bands"] = [3, 2, 1]
    (swapped / "processor_config.json").write_text(json.dumps(processor))
    assert evaluate(model=swapped)["scores"] == evaluate("--bands", "3,2,1")["scores"] != evaluate()["scores"]
    other = dataset_of(tmp_path / "other", corpus.split("test")[:2], ["test"] * 2)
    assert "bands 3,2,1 of another dataset" in evaluate(model=swapped, dataset=other, status=1)


@pytest.mark.parametrize("suffix", ["jsonl", "csv"])
def test_the_output_of_rscap_caption_scores_the_same(evaluate, trained_pmm, scenes, corpus, tmp_path, capsys, suffix):
    expected, output = evaluate()["scores"], str(tmp_path / f"captions.{suffix}")
    images = [str(sample.source()) for sample in corpus.split("test")]
    assert main(["caption", *images, "--model", str(trained_pmm), "--output", output]) == 0
    capsys.readouterr()
    assert main(["score", output, "--dataset", str(scenes), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["scores"] == expected


def test_the_columns_of_training_are_used_for_its_dataset_alone(evaluate, scenes, corpus, tmp_path):
    samples = [sample for members in corpus.splits.values() for sample in members][:40]
    dataset = dataset_of(tmp_path / "grouped", samples, [""] * 40)
    rows = [row | {"flight": number // 8} for number, row in enumerate(read(dataset / "metadata.json"))]
    (dataset / "metadata.json").write_text(json.dumps(rows))
    model = train(dataset, tmp_path / "run", "--train_fraction 1 --max_steps 1 --group_column flight")
    evaluate(model=model, dataset=dataset)
    expected = load_corpus(DatasetOptions(dataset, group_column="flight")).split("test")
    assert [row["image"] for row in read(tmp_path / "out/predictions.json")] == [sample.id for sample in expected]
    assert evaluate(model=model, dataset=scenes)["protocol"]["images"] == len(corpus.split("test"))
