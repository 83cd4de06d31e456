import pytest
from numpy.testing import assert_array_equal

from modeling_rscap.errors import InputError
from modeling_rscap.imagery import describe, read_rgb
from tests.imagery.rasters import UTM, gdal, needs_gdal, noise, vrt_text, write_raster


@pytest.fixture
def root(tmp_path):
    (tmp_path / "set").mkdir()
    write_raster(tmp_path / "set" / "inside.tif", noise(), **UTM)
    write_raster(tmp_path / "outside.tif", noise(seed=1), **UTM)
    return tmp_path / "set"


def save(path, text):
    path.write_text(text)
    return path


def test_nested_vrts_inside_the_folder_are_read(root):
    save(root / "inner.vrt", vrt_text("inside.tif"))
    assert_array_equal(read_rgb(save(root / "a.vrt", vrt_text("inner.vrt")), root=root), noise())


@needs_gdal
def test_gdals_own_mosaic_is_read(root):
    gdal("gdalbuildvrt", root / "a.vrt", root / "inside.tif")
    assert_array_equal(read_rgb(root / "a.vrt", root=root), noise())


def test_a_users_own_vrt_may_name_any_file(root):
    assert_array_equal(read_rgb(save(root / "a.vrt", vrt_text("../outside.tif"))), noise(seed=1))


@pytest.mark.parametrize("way", ["parent", "absolute", "working folder", "link", "nested", "capitals"])
def test_a_datasets_vrt_cannot_leave_its_folder(root, way, monkeypatch):
    monkeypatch.chdir(root.parent)
    (root / "link.tif").symlink_to(root.parent / "outside.tif")
    save(root / "inner.vrt", vrt_text("../outside.tif"))
    text = {
        "parent": vrt_text("../outside.tif"),
        "absolute": vrt_text(root.parent / "outside.tif", relative=0),
        "working folder": vrt_text("outside.tif", relative=0),
        "link": vrt_text("link.tif"),
        "nested": vrt_text("inner.vrt"),
        "capitals": vrt_text("../outside.tif").replace("SourceFilename", "SOURCEFILENAME"),
    }[way]
    with pytest.raises(InputError, match="outside the dataset's folder"):
        describe(save(root / "a.vrt", text), root=root)


@pytest.mark.parametrize(
    "old, new",
    [
        ("inside.tif", "GTIFF_DIR:1:inside.tif"),
        ("inside.tif", "<![CDATA[inside.tif]]>"),
        ('band="1"', 'band="1" subClass="VRTRawRasterBand"'),
        ("<SimpleSource>", '<SimpleSource SourceFilename="../outside.tif">'),
        ("<SimpleSource>", "<SimpleSource><OpenOptions/>"),
    ],
)
def test_a_datasets_vrt_must_be_plain(root, old, new):
    with pytest.raises(InputError, match="plain mosaic"):
        read_rgb(save(root / "a.vrt", vrt_text("inside.tif").replace(old, new)), root=root)


def test_a_vrt_cannot_pose_as_a_mask(root):
    save(root / "inside.tif.msk", vrt_text("../outside.tif"))
    with pytest.raises(InputError, match=r"inside\.tif\.msk"):
        read_rgb(root / "inside.tif", root=root)


@pytest.mark.parametrize("source", ["a.vrt", "gone.tif"])
@pytest.mark.parametrize("confined", [True, False])
def test_a_circular_or_missing_source_is_reported(root, source, confined):
    with pytest.raises(InputError, match=source):
        read_rgb(save(root / "a.vrt", vrt_text(source)), root=root if confined else None)
