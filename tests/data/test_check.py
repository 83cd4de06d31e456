import pytest

from modeling_rscap.data import check_corpus
from modeling_rscap.errors import InputError
from tests.data.helpers import load, picture, write, write_images


def test_every_problem_is_reported_at_once(tmp_path):
    folder = write_images(tmp_path / "set", "blank.png", "both.png", "g1.png", "g2.png", "cut.png")
    write(folder / "cut.png", (folder / "cut.png").read_bytes()[:100])
    picture(9).save(tmp_path / "outside.tif")
    write(
        folder / "reach.vrt",
        '<VRTDataset rasterXSize="8" rasterYSize="8"><VRTRasterBand dataType="Byte" band="1"><SimpleSource>'
        '<SourceFilename relativeToVRT="1">../outside.tif</SourceFilename></SimpleSource></VRTRasterBand></VRTDataset>',
    )
    rows = ["gone.png,x,train", "cut.png,x,train", "reach.vrt,x,train", "blank.png,,train", "blank.png, .,train"]
    rows += ["both.png,x,train", "both.png,y,test", "g1.png,x,train,s", "g2.png,x,val,s"]
    write(folder / "metadata.csv", "\n".join(["file_name,caption,split,group", *rows]))
    report = check_corpus(load(folder))
    assert {(problem.kind, *problem.images) for problem in report.problems} == {
        ("missing_image", "gone.png"),
        ("unreadable_image", "cut.png"),
        ("unreadable_image", "reach.vrt"),
        ("no_caption", "blank.png"),
        ("listed_in_two_splits", "both.png"),
        ("group_in_two_splits", "g1.png", "g2.png"),
    }
    assert all(problem.fatal for problem in report.problems)
    with pytest.raises(InputError, match=r"(?s)gone\.png.*cut\.png.*outside.*blank\.png.*both\.png"):
        report.raise_if_unusable()


def test_what_published_sets_contain_does_not_stop_training(tmp_path):
    write_images(tmp_path, "a.png", "b.png", "c.png")
    picture(0).save(tmp_path / "a_again.tif")
    picture(1).save(tmp_path / "b_again.tif")
    rows = ["a.png,x,train", "a_again.tif,x,test", "b.png,x,train", "b.png, .,train", "b_again.tif,x,train"]
    write(
        tmp_path / "metadata.csv",
        "\n".join(["file_name,caption,split", *rows, "c.png,x|y,val", "c.png,一条宽阔的河流,val"]),
    )
    report = check_corpus(load(tmp_path))
    report.raise_if_unusable()
    assert report.leaked_training_ids == {"a.png"}
    assert len(report.facts) == 5
    assert {(problem.kind, *problem.images) for problem in report.problems} == {
        ("pixels_in_two_splits", "a.png", "a_again.tif"),
        ("empty_caption", "b.png"),
        ("joined_captions", "c.png"),
        ("unspaced_caption", "c.png"),
    }
