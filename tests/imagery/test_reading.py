import subprocess
import sys

import numpy as np
import pytest
import rasterio
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from PIL import Image

from modeling_rscap.errors import InputError
from modeling_rscap.imagery import describe, find_images, fit_value_range, open_scene, parse_bands, read_rgb
from tests.imagery.rasters import UTM, noise, vrt_text, write_raster

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")

RGB = noise()
DEEP = RGB.astype(np.uint16) * 8
BGRN = np.dstack([DEEP[..., ::-1], np.full(DEEP.shape[:2], 9000, np.uint16)])
BGRN_TAGS = ("blue", "green", "red", "undefined")
LOSSLESS_JP2 = {"driver": "JP2OpenJPEG", "quality": 100, "reversible": "YES"}

SAME_PICTURE = {
    "plain.png": lambda path: Image.fromarray(RGB).save(path),
    "plain.tif": lambda path: Image.fromarray(RGB).save(path, compression="tiff_lzw"),
    "plain.webp": lambda path: Image.fromarray(RGB).save(path, lossless=True),
    "png_in_truth.jpg": lambda path: Image.fromarray(RGB).save(path, "PNG"),
    "geo.tif": lambda path: write_raster(path, RGB, **UTM),
    "nodata_is_white.tif": lambda path: write_raster(path, RGB, nodata=255),
    "untagged.tif": lambda path: write_raster(path, RGB, photometric="MINISBLACK"),
    "planar.tif": lambda path: write_raster(path, RGB, interleave="band"),
    "bgr.tif": lambda path: write_raster(path, RGB[..., ::-1], BGRN_TAGS[:3], photometric="MINISBLACK"),
    "infrared_as_alpha.tif": lambda path: write_raster(path, np.dstack([RGB, noise(seed=1)[..., 0]])),
    "cog.tif": lambda path: write_raster(path, DEEP, driver="COG", **UTM),
    "big.tif": lambda path: write_raster(path, DEEP, bigtiff="YES", endianness="BIG"),
    "8_bit.jp2": lambda path: write_raster(path, RGB, **LOSSLESS_JP2),
    "11_bit.jp2": lambda path: write_raster(path, DEEP, **LOSSLESS_JP2),
    "11_bit.png": lambda path: write_raster(path, DEEP, driver="PNG"),
    "11_bit.tif": lambda path: write_raster(path, DEEP),
    "11_bit_rgb.tif": lambda path: write_raster(path, DEEP, photometric="RGB"),
    "packed.tif": lambda path: write_raster(path, DEEP, nbits=11),
    "signed.tif": lambda path: write_raster(path, DEEP.astype(np.int16)),
    "float.tif": lambda path: write_raster(path, RGB.astype(np.float32) / 700),
    "double.tif": lambda path: write_raster(path, RGB / 700),
    "bgrn.tif": lambda path: write_raster(path, BGRN, BGRN_TAGS),
    "eight_bands.tif": lambda path: write_raster(path, np.dstack([BGRN] * 2), BGRN_TAGS + ("undefined",) * 4),
}


@pytest.mark.parametrize("name", SAME_PICTURE)
def test_every_format_gives_the_same_picture_from_a_file_or_bytes(tmp_path, name, capfd):
    SAME_PICTURE[name](path := tmp_path / name)
    assert_array_equal(read_rgb(path), RGB)
    assert_array_equal(read_rgb(path.read_bytes()), RGB)
    assert capfd.readouterr().err == ""


def test_a_plain_file_needs_neither_gdal_nor_torch(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "a.tif")
    code = (
        "import sys, pathlib, modeling_rscap.imagery as imagery; imagery.describe(pathlib.Path(sys.argv[1]));"
        "print({'rasterio', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path / "a.tif"], text=True) == "set()\n"


@pytest.mark.parametrize("mode, name", [("L", "a.png"), ("1", "a.tif"), ("P", "a.png"), ("CMYK", "a.jpg")])
def test_other_modes_match_pillow(tmp_path, mode, name):
    Image.fromarray(RGB).convert(mode).save(tmp_path / name)
    with Image.open(tmp_path / name) as image:
        assert_array_equal(read_rgb(tmp_path / name), image.convert("RGB"))


def test_a_georeferenced_palette_gives_its_colours(tmp_path):
    path = write_raster(tmp_path / "a.tif", RGB[..., 0], **UTM)
    with rasterio.open(path, "r+") as raster:
        raster.write_colormap(1, {index: (index, 255 - index, 7, 255) for index in range(256)})
    assert_array_equal(read_rgb(path), np.dstack([RGB[..., 0], 255 - RGB[..., 0], np.full(RGB.shape[:2], 7)]))


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.tif"])
def test_exif_rotation_is_applied(tmp_path, name):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(RGB).save(tmp_path / name, exif=exif)
    (tmp_path / f"{name}.aux.xml").write_text('<PAMDataset><PAMRasterBand band="1"/></PAMDataset>')
    Image.fromarray(RGB).save(tmp_path / f"level_{name}")
    assert_array_equal(read_rgb(tmp_path / name), np.rot90(read_rgb(tmp_path / f"level_{name}"), -1))


@pytest.mark.parametrize("profile", [{"driver": "PNG"}, UTM])
def test_transparent_pixels_are_black_and_not_valid(tmp_path, profile):
    rgba = np.dstack([RGB, np.full(RGB.shape[:2], 255, np.uint8)])
    rgba[:10, :, 3] = 0
    with open_scene(write_raster(tmp_path / "a", rgba, **profile)) as scene:
        pixels, valid = scene.read(scene.whole)
    assert not pixels[:10].any() and not valid[:10].any() and valid[10:].all()
    assert_array_equal(pixels[10:], RGB[10:])


@pytest.mark.parametrize(
    "dtype, fill, declared", [("int16", -500, -500), ("uint16", 60000, 60000), ("f4", np.nan, None)]
)
def test_nodata_is_black_and_does_not_set_the_range(tmp_path, dtype, fill, declared):
    pixels = DEEP.astype(dtype)
    pixels[:10] = fill
    result = read_rgb(write_raster(tmp_path / "a.tif", pixels, nodata=declared))
    assert not result[:10].any()
    assert_array_equal(result[10:], RGB[10:])


def test_an_internal_mask_hides_pixels(tmp_path):
    path = write_raster(tmp_path / "a.tif", RGB, **UTM)
    with rasterio.open(path, "r+") as raster:
        raster.write_mask(RGB[..., 0] > 99)
    assert_array_equal(read_rgb(path), RGB * (RGB[..., :1] > 99))


def test_a_vrt_may_stack_bands_of_different_types(tmp_path):
    write_raster(tmp_path / "a.tif", DEEP)
    (tmp_path / "a.vrt").write_text(vrt_text("a.tif").replace("Byte", "Float32", 1).replace("Byte", "UInt16"))
    assert_array_equal(read_rgb(tmp_path / "a.vrt"), RGB)


def test_four_untagged_bands_need_an_order(tmp_path):
    path = write_raster(tmp_path / "a.tif", BGRN)
    with pytest.raises(InputError, match=r"a\.tif: has 4 bands.*--bands"):
        read_rgb(path)
    with pytest.raises(InputError, match="has 4 band"):
        read_rgb(path, (5, 2, 1))
    assert_array_equal(read_rgb(path, parse_bands("3, 2, 1")), RGB)
    assert_array_equal(read_rgb(path, parse_bands("3")), RGB[..., [0, 0, 0]])


def test_band_names_count_as_tags(tmp_path):
    path = write_raster(tmp_path / "a.tif", BGRN, **UTM)
    with rasterio.open(path, "r+") as raster:
        raster.descriptions = ("Blue", "Green", "Red", "NIR")
    assert_array_equal(read_rgb(path), RGB)


def test_a_models_band_order_holds_only_where_the_file_has_none(tmp_path):
    for name in ("plain.png", "geo.tif", "bgrn.tif"):
        SAME_PICTURE[name](tmp_path / name)
        assert_array_equal(read_rgb(tmp_path / name, trained_bands=(3, 2, 1)), RGB)
    assert_array_equal(read_rgb(write_raster(tmp_path / "a.tif", BGRN), trained_bands=(3, 2, 1)), RGB)
    assert_array_equal(read_rgb(write_raster(tmp_path / "b.tif", DEEP), trained_bands=(5, 3, 2)), RGB)
    with pytest.raises(InputError, match=r"tags say bands 3,2,1.*trained on bands 4,3,2"):
        read_rgb(tmp_path / "bgrn.tif", trained_bands=(4, 3, 2))


@pytest.mark.parametrize("text", ["", "0,1,2", "1,2", "1,2,3,4", "r,g,b", "-1,2,3", "3 2 1"])
def test_bad_band_orders_are_refused(text):
    with pytest.raises(InputError, match="3,2,1"):
        parse_bands(text)


def test_the_digest_follows_the_pixels_not_the_file(tmp_path):
    for name in ("plain.png", "plain.tif", "geo.tif"):
        SAME_PICTURE[name](tmp_path / name)
    assert len({describe(path).digest for path in tmp_path.iterdir()}) == 1
    others = [RGB, noise(seed=1), RGB.reshape(48, 40, 3), DEEP, DEEP * 2]
    assert len({describe(write_raster(tmp_path / "other.tif", pixels)).digest for pixels in others}) == len(others)


def test_ground_size_is_known_only_for_georeferenced_files(tmp_path):
    assert describe(write_raster(tmp_path / "a.tif", noise(40, 40), **UTM)).ground_size == 20
    assert describe(write_raster(tmp_path / "a.png", noise(40, 40), driver="PNG", **UTM)).ground_size == 20
    assert describe(write_raster(tmp_path / "b.tif", RGB)).ground_size is None


def test_one_cloud_does_not_set_a_training_sets_range(tmp_path):
    def facts(pixels):
        return describe(write_raster(tmp_path / "a.tif", pixels))

    assert fit_value_range([facts(RGB)]) is None
    assert fit_value_range([facts(DEEP // 4)] * 15 + [facts(DEEP)] * 15 + [facts(DEEP * 20)]) == (0, 2040)


@pytest.mark.parametrize("name", [*SAME_PICTURE, "real.jpg"])
def test_a_cut_file_is_reported_by_name(tmp_path, name):
    SAME_PICTURE.get(name, Image.fromarray(RGB).save)(path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=name):
        read_rgb(path)


@pytest.mark.parametrize(
    "content, cause", [(b"", "empty"), (b"<html>", "not a JPEG"), (vrt_text("a").encode(), "not a")]
)
def test_what_is_not_an_image_is_refused(tmp_path, content, cause):
    (tmp_path / "a.tif").write_bytes(content)
    for source in (content, tmp_path / "a.tif"):
        with pytest.raises(InputError, match=cause):
            read_rgb(source)


def test_bands_saved_as_pages_are_not_taken_for_grey(tmp_path):
    first, *rest = Image.fromarray(RGB).split()
    first.save(tmp_path / "a.tif", save_all=True, append_images=rest)
    with pytest.raises(InputError, match="pages"):
        read_rgb(tmp_path / "a.tif")


@pytest.fixture(scope="module")
def encoded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoded")
    for name, write in SAME_PICTURE.items():
        write(folder / name)
    return {name: (folder / name).read_bytes() for name in SAME_PICTURE}


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=200)
@given(st.sampled_from(list(SAME_PICTURE)), st.integers(4, 300), st.integers(0, 255))
def test_a_damaged_header_gives_pixels_or_a_message(encoded, name, position, value):
    damaged = bytearray(encoded[name])
    damaged[position] = value
    try:
        assert read_rgb(bytes(damaged)).dtype == np.uint8
    except InputError as error:
        assert str(error).startswith("the image: ")


def test_folders_are_searched_in_order_without_hidden_files_or_repeats(tmp_path):
    for name in ("b.PNG", "a/c.tif", "a/c.tif.aux.xml", "._b.PNG", ".cache/d.png", "notes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    found = find_images([tmp_path, tmp_path / "b.PNG", tmp_path / "gone.png"])
    assert found == [tmp_path / "a/c.tif", tmp_path / "b.PNG", tmp_path / "gone.png"]
    with pytest.raises(InputError, match=r"gone\.png \(no such file"):
        find_images([tmp_path / "gone.png"])
