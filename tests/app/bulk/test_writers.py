import csv
import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.imagery.rasters import ROTATED, UTM, gdal, needs_gdal, squares, write_raster


@needs_gdal
@pytest.mark.parametrize("place", [UTM, ROTATED])
def test_gdal_opens_the_geojson_and_finds_each_tile_under_its_footprint(caption, place):
    write_raster("a.tif", squares([[10, 20, 30], [40, 50, 60]]), **place)
    assert caption("a.tif", "--tile_size", "8m", "--output", "out.geojson") == 0
    summary = gdal("ogrinfo", "-al", "-so", "out.geojson")
    for fact in ("Geometry: Polygon", "Feature Count: 6", "WGS 84", "caption: String", "score: Real"):
        assert fact in summary
    features = json.loads(Path("out.geojson").read_text())["features"]
    corners = np.array([feature["geometry"]["coordinates"][0][:4] for feature in features])
    just_inside = 0.98 * corners + 0.02 * corners.mean(axis=1, keepdims=True)
    points = "".join(f"{east} {north}\n" for east, north in just_inside.reshape(-1, 2))
    found = gdal("gdallocationinfo", "-wgs84", "-valonly", "-b", 1, "a.tif", input=points).split()
    assert [f"level {level}" for level in found] == [f["properties"]["caption"] for f in features for _ in range(4)]


def test_geojson_needs_georeferencing(caption, capsys):
    write_raster("a.tif", squares([[1]]))
    assert caption("a.tif", "--format", "geojson") == 1
    assert "a.tif: has no coordinate system" in capsys.readouterr().err


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", " =1"])
def test_formulas_stay_text_in_csv(caption, namer, text):
    write_raster(name := f"{text}.tif", squares([[1]]), **UTM)
    namer.names = {1: text}
    assert caption(f"./{name}", "--output", "out.csv") == 0
    (row,) = csv.DictReader(Path("out.csv").read_text().splitlines())
    assert (row["image"], row["caption"], row["score"]) == (f"'{name}", f"'{text}", "-0.25")
    assert float(row["latitude"]) == pytest.approx(45.146, abs=0.001)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse these names")
def test_odd_names_and_other_languages_keep_one_row_each(caption, namer):
    names = ['a,"b"\n.tif', "río.tif", os.fsdecode(b"\xe9.tif")]
    for name in names:
        write_raster(Path("new.tif"), squares([[1]])).rename(name)
    namer.names = {1: "река и мост"}
    for output in ("out.txt", "out.jsonl", "out.csv"):
        assert caption(".", "--output", output) == 0
    assert [line.split("\t")[1] for line in Path("out.txt").read_text("utf-8").splitlines()] == ["река и мост"] * 3
    assert [json.loads(line)["image"] for line in Path("out.jsonl").read_text("utf-8").splitlines()] == names
    with Path("out.csv").open(encoding="utf-8", newline="") as file:
        assert [row["image"] for row in csv.DictReader(file)] == [*names[:2], "\\udce9.tif"]
