import json

import pytest

from modeling_rscap.app.cli import main
from modeling_rscap.metrics import score
from tests.metrics.oracle import ANNOTATIONS, real_case

# As in UCM, an image's number in the annotations is one less than the number in its name. Scoring reads no pixels.
IMAGES = [
    ("001.tif", "train", ["A wide river .", "a river"]),
    ("002.tif", "train", ["many planes at an airport"]),
    ("003.tif", "val", ["a pond"]),
    ("004.tif", "test", ["a wide river", "A river, and a café."]),
    ("005.tif", "test", ["two planes at an airport"]),
    ("006.tif", "test", ["green trees near a road"]),
]
CAPTIONS = {"004.tif": "A river, and a café", "005.tif": "many planes at an airport", "006.tif": "trees near a"}
EXPECTED = score(list(CAPTIONS.values()), [captions for _, split, captions in IMAGES if split == "test"])


def rows(key="image", name=str, captions=CAPTIONS):
    return [{key: name(image), "caption": caption} for image, caption in reversed(captions.items())]


@pytest.fixture
def run(tmp_path, capsys):
    images = [
        {"filename": name, "imgid": number, "split": split, "sentences": [{"raw": text} for text in captions]}
        for number, (name, split, captions) in enumerate(IMAGES)
    ]
    (tmp_path / "dataset.json").write_text(json.dumps({"images": images}))

    def run(content, *flags, name="mine.json", status=0):
        (tmp_path / name).write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
        assert main(["score", str(tmp_path / name), "--dataset", str(tmp_path / "dataset.json"), *flags]) == status
        output = capsys.readouterr()
        return output.err if status else json.loads(output.out) if "--json" in flags else output.out

    return run


def test_scores_come_with_intervals_a_protocol_and_diagnostics(run):
    results = run(rows(), "--json")
    assert results["scores"] == EXPECTED
    assert all(low < EXPECTED[name] < high for name, (low, high) in results["intervals"].items())
    assert results["diagnostics"] == pytest.approx(
        {"distinct": 1, "copied_from_training": 1 / 3, "ends_in_function_word": 1 / 3, "empty": 0}
    )
    record = results["protocol"]
    assert (record["split"], record["protocol"], record["images"], record["references"]) == ("test", "official", 3, 4)
    assert record["references_in_training"] == 0.25
    text = run(rows())
    assert all(part in text for part in (f"{EXPECTED['cider_d']:.4f} [", record["annotation_hash"], "25.0%", "0 to 10"))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("ids.json", rows("image_id", lambda image: int(image[:3]) - 1)),
        ("stems.json", rows("image_id", lambda image: int(image[:3]))),
        ("names.json", rows("image_id")),
        ("paths.json", rows("file_name", lambda image: f"C:\\tiles\\{image.upper()}")),
        ("map.json", CAPTIONS),
        ("lists.json", {image: [caption] for image, caption in CAPTIONS.items()}),
        ("beside.json", [{"image": key, "caption": "the truth", "prediction": text} for key, text in CAPTIONS.items()]),
        ("bom.jsonl", "\ufeff" + "\r\n\r\n".join(json.dumps(row, ensure_ascii=False) for row in rows())),
        ("excel.csv", "My run\r\nImage;Caption\r\n" + "".join(f"{key};{text}\r\n" for key, text in CAPTIONS.items())),
    ],
)
def test_predictions_as_people_save_them(run, name, content):
    assert run(content, "--json", name=name)["scores"] == EXPECTED


def test_coco_ids_win_over_names_that_look_like_numbers(tmp_path, capsys):
    dataset = {
        "images": [{"id": 1, "file_name": "2.png", "split": "test"}, {"id": 2, "file_name": "1.png", "split": "test"}],
        "annotations": [{"image_id": 1, "caption": "a river"}, {"image_id": 2, "caption": "green trees"}],
    }
    (tmp_path / "dataset.json").write_text(json.dumps(dataset))
    (tmp_path / "results.json").write_text(json.dumps(dataset["annotations"]))
    assert main(["score", str(tmp_path / "results.json"), "--dataset", str(tmp_path / "dataset.json"), "--json"]) == 0
    results = json.loads(capsys.readouterr().out)
    assert results["scores"]["rouge_l"] == 1
    assert results["protocol"]["references_in_training"] is None


def test_missing_extra_and_repeated_predictions_are_named(run):
    names = ["004.tif", "004.TIF", "005.tif", "001.tif", "other.tif"]
    error = run([{"image": name, "caption": "a"} for name in names], status=1)
    assert "1 missing: '006.tif'" in error
    assert "1 repeated: '004.tif'" in error
    assert "1 extra, from the train split: '001.tif'" in error
    assert "1 extra, naming no single image: 'other.tif'" in error


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ('[{"image": "004.tif",', "not valid JSON"),
        ([{"image": "004.tif", "words": "a"}], "'image', 'words'. Each prediction needs"),
        ([{"image": "004.tif", "caption": None}], "'004.tif' has 0 captions"),
        ([{"image": "004.tif", "caption": ["a", "b"]}], "'004.tif' has 2 captions"),
        ([{"image": "004.tif", "caption": 7}], "must be text"),
        ([*rows(), {"caption": "a"}], "entry 4 has no 'image'"),
    ],
)
def test_a_bad_file_is_explained(run, content, message):
    assert message in run(content, status=1)


def test_a_paired_comparison(run, tmp_path):
    (tmp_path / "empty.json").write_text(json.dumps(rows(captions=dict.fromkeys(CAPTIONS, ""))))
    other = run(rows(), "--against", str(tmp_path / "empty.json"), "--json")["against"]
    assert other["diagnostics"]["empty"] == 1
    assert {name: gap["difference"] for name, gap in other["differences"].items()} == pytest.approx(EXPECTED)
    assert f"+{EXPECTED['cider_d']:.4f} [+" in run(rows(), "--against", str(tmp_path / "empty.json"))


def test_a_single_image_needs_another_splits_frequencies(run):
    one = {"003.tif": "a pond"}
    assert "--document_frequencies train" in run(one, "--split", "val", status=1)
    results = run(one, "--split", "val", "--document_frequencies", "train", "--json")
    assert results["scores"]["cider_d"] == pytest.approx(5)  # two words have no 3-grams or 4-grams
    assert results["protocol"]["document_frequencies"] == "train"
    assert "5.0000\n" in run(one, "--split", "val", "--document_frequencies", "train")


def test_without_java_the_other_scores_still_come(run, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    results = run(rows(), "--meteor", "--json")
    assert results["scores"] == EXPECTED
    assert "install" in results["unavailable"]["meteor"]
    assert "not computed" in run(rows(), "--meteor")


@pytest.mark.parametrize(("name", "percent_in_training"), [("ucm", 55), ("sydney", 27), ("rsicd", 11)])
def test_real_predictions(real_data, real_predictions, capsys, name, percent_in_training):
    dataset = (real_data / ANNOTATIONS[name]).parent
    assert main(["score", str(real_predictions / f"{name}.json"), "--dataset", str(dataset), "--json"]) == 0
    results = json.loads(capsys.readouterr().out)
    assert results["scores"] == pytest.approx(score(*real_case(real_data, real_predictions, name)), abs=1e-9)
    assert round(100 * results["protocol"]["references_in_training"]) == percent_in_training
