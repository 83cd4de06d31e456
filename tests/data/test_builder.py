import numpy as np
import pytest

from modeling_rscap.data import load_captions
from modeling_rscap.data.builder import load_builder_class
from modeling_rscap.data.export import export_corpus
from modeling_rscap.errors import InputError
from tests.data.helpers import SCRIPTS, load, picture, write_authors_layout

LAYOUTS = {
    "ucm_captions.py": ("UCM_captions", "dataset.json", "imgs"),
    "sydney_captions.py": ("Sydney_captions", "dataset.json", "imgs"),
    "rsicd.py": ("RSICD", "dataset_rsicd.json", "RSICD_images"),
}


@pytest.mark.parametrize("script", LAYOUTS)
def test_a_script_reads_its_authors_layout(tmp_path, script, caplog):
    name, *layout = LAYOUTS[script]
    folder = write_authors_layout(tmp_path / name, *layout)
    assert load(SCRIPTS / script, data_dir=folder) == load(SCRIPTS / script, data_dir=tmp_path) == load(folder)
    assert "lists 12 images; the published set has" in caplog.text
    for data_dir in (None, tmp_path / "absent"):
        with pytest.raises(InputError, match=rf"RSICD_optimal.*{layout[0]} and {layout[1]}"):
            load(SCRIPTS / script, data_dir=data_dir)


def test_load_captions_gives_the_same_rows_from_a_script_and_an_export(tmp_path):
    folder = write_authors_layout(tmp_path / "tiles")
    export = export_corpus(load(folder), tmp_path / "out")
    for loaded in (load_captions(SCRIPTS / "ucm_captions.py", data_dir=folder), load_captions(export)):
        assert loaded.num_rows == {"train": 8, "validation": 2, "test": 2}
        row = loaded["validation"][1]
        assert np.array_equal(row.pop("image"), picture(9))
        assert row == {"captions": ["Farmland 9 view 0 .", "Farmland 9 view 1 ."], "id": "9.tif"}


def test_a_builders_cache_does_not_hide_an_edit(tmp_path, datasets):
    def first_row():
        builder = load_builder_class(SCRIPTS / "ucm_captions.py")(data_dir=tmp_path)
        builder.download_and_prepare()
        return builder.as_dataset()["train"][0]

    annotations = write_authors_layout(tmp_path) / "dataset.json"
    assert first_row()["captions"][0] == "Farmland 0 view 0 ."
    annotations.write_text(annotations.read_text().replace("Farmland", "Wetlands"))
    assert first_row()["captions"][0] == "Wetlands 0 view 0 ."
    picture(99).save(tmp_path / "imgs/0.tif")
    assert np.array_equal(first_row()["image"], picture(99))
