import pickle

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from modeling_rscap.errors import InputError
from tests.data.helpers import contents, load, png, write_images


def write_parquet(path, rows):
    path.parent.mkdir(exist_ok=True)
    pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=2)
    return path


def images(corpus, split):
    return [(sample.source(), list(sample.captions)) for sample in pickle.loads(pickle.dumps(corpus.split(split)))]


def test_shards_with_embedded_images(tmp_path):
    def row(seed):
        return {"filename": f"{seed}.png", "captions": [f"tile {seed}"], "image": {"bytes": png(seed), "path": "x"}}

    write_parquet(tmp_path / "data/train-00000-of-00002.parquet", [row(0), row(1), row(2)])
    write_parquet(tmp_path / "data/train-00001-of-00002.parquet", [row(3)])
    write_parquet(tmp_path / "data/valid-00000-of-00001.parquet", [row(4)])
    corpus = load(tmp_path)
    assert images(corpus, "train") == [(png(seed), [f"tile {seed}"]) for seed in range(4)]
    assert contents(corpus)["validation"] == {"4.png": ["tile 4"]}


@pytest.mark.parametrize(
    "cell", [png, lambda seed: {"bytes": png(seed), "path": "image.png"}], ids=["no names", "one name for all"]
)
def test_a_row_for_each_caption_is_joined_by_the_images_bytes(tmp_path, cell):
    rows = [{"picture": cell(seed), "text": text} for seed, text in ((0, "a"), (1, "b"), (0, "c"))]
    corpus = load(write_parquet(tmp_path / "test.parquet", rows))
    assert images(corpus, "test") == [(png(0), ["a", "c"]), (png(1), ["b"])]


def test_images_beside_the_table(tmp_path, datasets):
    write_images(tmp_path, "a.png")
    write_parquet(tmp_path / "names.parquet", [{"file_name": "a.png", "text": "x"}])
    paths = datasets.Dataset.from_dict({"image": [str(tmp_path / "a.png")], "text": ["x"]})
    pq.write_table(paths.cast_column("image", datasets.Image()).data.table, tmp_path / "paths.parquet")
    for name in ("names", "paths"):
        assert images(load(tmp_path / f"{name}.parquet"), "train") == [(tmp_path / "a.png", ["x"])]


def test_a_rewritten_file_gives_its_new_images(tmp_path):
    for seed in (0, 1):
        path = write_parquet(tmp_path / "set.parquet", [{"id": "a", "image": png(seed), "text": "x"}])
        assert images(load(path), "train") == [(png(seed), ["x"])]


def test_a_small_file_that_unpacks_past_the_limits_is_refused(tmp_path):
    column = pa.repeat("a", 1_000_001)
    pq.write_table(pa.table({"image": column, "text": column}), tmp_path / "rows.parquet")
    with pytest.raises(InputError, match="limit of 1,000,000 rows"):
        load(tmp_path / "rows.parquet")
