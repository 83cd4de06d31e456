import csv
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from rasterio import Affine

from modeling_rscap.app.captioner import Captioner
from modeling_rscap.app.cli import main
from modeling_rscap.data.synthetic import write_scenes
from modeling_rscap.imagery import read_rgb
from tests.imagery.rasters import UTM, write_raster

GUIDE = (Path(__file__).parents[2] / "docs" / "analyst-guide.md").read_text(encoding="utf-8")
WITHOUT_A_DOWNLOAD = ["--recipe", "demo", "--max_steps", "10", "--batch_size", "8"]


def as_sensor_data(rgb):
    """11-bit blue, green, red and near-infrared."""
    return rgb[..., [2, 1, 0, 1]].astype(np.uint16) * 8


def test_the_guides_commands_lead_from_a_spreadsheet_to_a_map(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    drawn = write_scenes(Path("drawn"), 42)
    entries = [json.loads(line) for line in (drawn / "metadata.jsonl").read_text().splitlines()]
    tiles = [as_sensor_data(read_rgb(drawn / entry["file_name"])) for entry in entries]
    Path("survey/tiles").mkdir(parents=True)
    rows = [re.search(r"```csv\n(.*)", GUIDE)[1]]
    for index, (entry, tile) in enumerate(zip(entries, tiles, strict=True)):
        write_raster(f"survey/tiles/{index}.tif", tile, **UTM)
        rows.append(f"tiles/{index}.tif,{entry['captions'][0]},flight {index // 2}")
    Path("survey/captions.csv").write_text("\n".join(rows), encoding="utf-8-sig")
    # Pixels of half the size, so the tiles line up only if the model cuts by metres.
    scene = np.hstack(tiles[:14]).repeat(2, axis=0).repeat(2, axis=1)
    write_raster("scene.tif", scene, crs=UTM["crs"], transform=Affine(0.25, 0, 400_000, 0, -0.25, 5_000_000))

    for command in re.findall(r"```bash\n(.*?)\n```", GUIDE, re.DOTALL):
        program, *words = shlex.split(command)
        assert program == "rscap"
        assert main(words + WITHOUT_A_DOWNLOAD * (words[0] == "train")) == 0, command

    found = [feature["properties"] for feature in json.loads(Path("scene.geojson").read_text())["features"]]
    assert [(tile["x"], tile["width"]) for tile in found] == [(128 * index, 128) for index in range(14)]
    expected = Captioner.load("survey-model").caption(np.hsplit(scene[..., [2, 1, 0]], 14))
    assert [tile["caption"] for tile in found] == [caption.text for caption in expected]
    assert [tile["score"] for tile in found] == pytest.approx([caption.score for caption in expected], abs=1e-4)
    assert found[0]["caption"] in Path("scene.html").read_text(encoding="utf-8")
    assert len(list(csv.DictReader(Path("scene.csv").read_text().splitlines()))) == 19
    assert Path("survey-report/report.html").exists()
