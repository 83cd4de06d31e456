import json
import pickle

import numpy as np
import pytest

from modeling_rscap.errors import InputError
from tests.data.helpers import contents, counts, load, picture, write, write_authors_layout, write_images


@pytest.mark.parametrize("layout", [("dataset.json", "imgs"), ("dataset_rsicd.json", "RSICD_images")])
def test_the_authors_layouts_are_recognised(tmp_path, layout):
    folder = write_authors_layout(tmp_path / "Tiles", *layout)
    corpus = pickle.loads(pickle.dumps(load(folder)))
    sample = corpus.split("val")[0]
    assert (corpus.name, sample.id, sample.captions[0]) == ("Tiles", "8.tif", "Farmland 8 view 0 .")
    assert np.array_equal(corpus.read_rgb(sample), picture(8))
    assert load(folder / layout[0]) == corpus


@pytest.mark.parametrize(
    ("folder", "file", "expected"),
    [
        ("UCM_captions", "dataset.json", (1680, 210, 210)),
        ("Sydney_captions", "dataset.json", (497, 58, 58)),
        ("RSICD", "dataset_rsicd.json", (8734, 1094, 1093)),
    ],
)
def test_the_real_datasets_load_with_their_published_counts(real_data, folder, file, expected):
    corpus = load(real_data / folder)
    assert counts(corpus) == dict(zip(("train", "validation", "test"), expected, strict=True))
    published = json.loads((real_data / folder / file).read_bytes())["images"]
    for split in ("train", "val", "test"):
        assert [(sample.id, list(sample.captions)) for sample in corpus.split(split)] == [
            (image["filename"], [sentence["raw"] for sentence in image["sentences"]])
            for image in published
            if image["split"] == split
        ]
    assert all(sample.source().name == sample.id for sample in corpus.split("test"))


def test_a_folder_for_each_split_whose_names_collide(tmp_path):
    write_images(tmp_path, "train/0.png", "valid/0.png")
    for split in ("train", "valid"):
        write(tmp_path / split / "metadata.jsonl", {"file_name": "0.png", "captions": [split]})
    assert contents(load(tmp_path)) == {"train": {"train/0.png": ["train"]}, "validation": {"valid/0.png": ["valid"]}}


def test_a_missing_image_is_not_taken_from_another_split(tmp_path):
    write_images(tmp_path, "test/0.png", "test/1.png")
    write(tmp_path / "train/metadata.csv", "file_name,text\n0.png,x\n")
    write(tmp_path / "test/metadata.csv", "file_name,text\n1.png,y\n")
    with pytest.raises(InputError, match="missing"):
        load(tmp_path).split("train")[0].source()


def test_the_split_tells_two_files_of_one_name_apart(tmp_path):
    write_images(tmp_path, "train/0.png", "val/0.png")
    write(tmp_path / "labels.csv", "file_name,text,split\n0.png,x,train\n0.png,y,validation\n")
    assert contents(load(tmp_path)) == {"train": {"train/0.png": ["x"]}, "validation": {"val/0.png": ["y"]}}


def test_an_archive_unpacked_into_a_folder_of_its_own(tmp_path):
    inner = write_authors_layout(tmp_path / "Tiles")
    assert load(tmp_path).annotation_hash == load(inner).annotation_hash
    assert load(tmp_path).split("train")[0].source() == inner / "imgs/0.tif"


def test_one_table_over_split_folders(tmp_path):
    write_images(tmp_path, "train/a.png", "test/b.png")
    write(tmp_path / "metadata.csv", "file_name,text\ntrain\\a.png,x\nTest/b.png,y\n")
    assert contents(load(tmp_path)) == {"train": {"train/a.png": ["x"]}, "test": {"test/b.png": ["y"]}}


def test_the_coco_layout(tmp_path):
    for split, name in (("train", "a.jpg"), ("val", "b.jpg")):
        write_images(tmp_path / f"{split}2017", name)
        document = {"images": [{"id": 1, "file_name": name}], "annotations": [{"image_id": 1, "caption": split}]}
        write(tmp_path / "annotations" / f"captions_{split}2017.json", document)
        write(tmp_path / "annotations" / f"instances_{split}2017.json", {})
    corpus = load(tmp_path)
    assert contents(corpus) == {"train": {"a.jpg": ["train"]}, "validation": {"b.jpg": ["val"]}}
    assert corpus.split("val")[0].source() == tmp_path / "val2017" / "b.jpg"


def test_a_table_kept_apart_from_its_images(tmp_path):
    tiles = write_images(tmp_path / "tiles", "a.png")
    table = write(tmp_path / "sheets" / "test.csv", f"path,caption\n{tiles / 'a.png'},x\n")
    (sample,) = load(table, data_dir=tiles).split("test")
    assert (sample.id, sample.source()) == ("a.png", tiles / "a.png")


def test_no_annotations_or_several(tmp_path):
    with pytest.raises(InputError, match="no such folder or file"):
        load(tmp_path / "absent")
    with pytest.raises(InputError, match="found no annotations"):
        load(tmp_path)
    write(tmp_path / "old.csv", "x"), write(tmp_path / "new.csv", "x")
    with pytest.raises(InputError, match=r"several sets of annotations: new\.csv, old\.csv"):
        load(tmp_path)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("../other.png", "outside"),
        ("..\\other.png", "outside"),
        ("one/../../other.png", "outside"),
        ("{parent}/other.png", "outside"),
        ("link.png", "outside"),
        ("linked/other.png", "outside"),
        ("C:\\..\\other.png", "missing|outside"),
        ("twice.png", "could be 'one/twice.png' or 'two/twice.png'"),
        ("absent.png", "missing"),
        ("one", "not a file"),
    ],
)
def test_a_name_gives_one_file_inside_the_folder_or_none(tmp_path, name, message):
    write_images(tmp_path, "other.png", "set/one/twice.png", "set/two/twice.png")
    (tmp_path / "set/link.png").symlink_to(tmp_path / "other.png")
    (tmp_path / "set/linked").symlink_to(tmp_path)
    write(tmp_path / "set/metadata.jsonl", {"file_name": name.format(parent=tmp_path), "captions": ["x"]})
    (sample,) = load(tmp_path / "set").split("train")
    with pytest.raises(InputError, match=message):
        sample.source()


def test_an_edit_shows_at_the_next_load(tmp_path):
    write(write_images(tmp_path, "a.png") / "metadata.csv", "file_name,text\na.png,old\n")
    before = load(tmp_path)
    digest = before.describe(before.split("train")[0]).digest
    write(write_images(tmp_path, "a.png", first_seed=1) / "metadata.csv", "file_name,text\na.png,new\n")
    after = load(tmp_path)
    assert contents(after) == {"train": {"a.png": ["new"]}}
    assert after.describe(after.split("train")[0]).digest != digest
