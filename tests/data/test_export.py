from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import rasterio
import rasterio.shutil

from modeling_rscap.data.export import export_corpus
from modeling_rscap.errors import InputError
from tests.data.helpers import contents, identity, load, picture, write, write_authors_layout, write_images

STORED = Path(__file__).parent / "stored"


def write_grouped_set(folder):
    write_images(folder, *(f"tiles/{n}.png" for n in range(12)))
    rows = (f"tiles/{n}.png,forêt {n},scene {n // 2}\n" for n in range(12))
    write(folder / "metadata.csv", "file_name,caption,group\n" + "".join(rows))
    return folder


CASES = {
    "official": (write_authors_layout, {}),
    "resplit": (write_authors_layout, {"protocol": "random", "split_seed": 5}),
    "grouped": (write_grouped_set, {"bands": (3, 2, 1)}),
}


@pytest.mark.parametrize("case", CASES)
def test_an_export_reads_back_the_same_and_so_does_a_stored_one(tmp_path, case):
    make, options = CASES[case]
    corpus = load(make(tmp_path / "tiles"), **options)
    exported = export_corpus(corpus, tmp_path / "out")
    assert identity(load(exported)) == identity(corpus)
    assert identity(load(exported, protocol=corpus.protocol, split_seed=corpus.split_seed)) == identity(corpus)
    assert contents(load(exported / "data/test-00000-of-00001.parquet")) == {"test": contents(corpus)["test"]}
    other = {"protocol": "random", "split_seed": 9}
    assert contents(load(exported, **other)) == contents(load(tmp_path / "tiles", **other))
    # Written once, in format 1, from the same generated images. Never write these again.
    assert identity(load(STORED / f"format_1_{case}")) == identity(corpus)


def test_plain_load_dataset_opens_an_export(tmp_path, datasets):
    export_corpus(load(write_authors_layout(tmp_path / "tiles")), tmp_path / "out")
    (tmp_path / "tiles").rename(tmp_path / "moved")
    loaded = datasets.load_dataset(str(tmp_path / "out"))
    assert loaded.num_rows == {"train": 8, "validation": 2, "test": 2}
    row = loaded["test"][0]
    assert np.array_equal(row.pop("image"), picture(10))
    assert row == {"captions": ["Farmland 10 view 0 .", "Farmland 10 view 1 ."], "id": "10.tif"}


def test_rasters_that_draw_on_other_files_keep_their_pixels(tmp_path):
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(2, 0, 500_000, 0, -2, 5_000_000)}
    for seed, name in enumerate(("plain.tif", "source.tif", "tagged.tif")):
        with rasterio.open(tmp_path / name, "w", "GTiff", 8, 8, 3, dtype="uint16", **place) as raster:
            raster.write(np.random.default_rng(seed).integers(0, 9, (3, 8, 8), dtype=np.uint16) * 200)
    rasterio.shutil.copy(tmp_path / "source.tif", tmp_path / "view.vrt", driver="VRT")
    bands = "".join(f'<PAMRasterBand band="{n}"><NoDataValue>0</NoDataValue></PAMRasterBand>' for n in (1, 2, 3))
    write(tmp_path / "tagged.tif.aux.xml", f"<PAMDataset>{bands}</PAMDataset>")
    corpus = load(write(tmp_path / "metadata.csv", "image,text\nplain.tif,x\nview.vrt,y\ntagged.tif,z\n"))
    assert identity(load(export_corpus(corpus, tmp_path / "out"))) == identity(corpus)


def test_nothing_is_overwritten_and_a_broken_set_is_not_exported(tmp_path):
    folder = write_authors_layout(tmp_path / "tiles")
    with pytest.raises(InputError, match="already exists"):
        export_corpus(load(folder), folder)
    (folder / "imgs/3.tif").unlink()
    with pytest.raises(InputError, match=r"3\.tif"):
        export_corpus(load(folder), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_name_with_markup_stays_text_in_the_card(tmp_path):
    export_corpus(load(write_authors_layout(tmp_path / "<b>[x](y)")), tmp_path / "out")
    assert "# &#60;b&#62;&#91;x&#93;&#40;y&#41;\n" in (tmp_path / "out/README.md").read_text()


def test_a_later_format_is_refused(tmp_path):
    table = pq.read_table(STORED / "format_1_official/data/test-00000-of-00001.parquet")
    pq.write_table(table.replace_schema_metadata({"rscap": '{"format": 2}'}), tmp_path / "test.parquet")
    with pytest.raises(InputError, match="later release"):
        load(tmp_path)
