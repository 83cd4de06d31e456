import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from modeling_rscap.models import pixels
from modeling_rscap.models.pixels import as_rgb8
from tests.imagery.rasters import noise, write_raster

RGB = noise()


@pytest.mark.parametrize(
    "image",
    [
        RGB,
        Image.fromarray(RGB),
        Image.fromarray(RGB).convert("RGBA"),
        RGB.transpose(2, 0, 1),
        RGB.astype(np.uint16) * 8,
        RGB.astype(np.uint16) * 257,
        RGB.astype(np.float32) / 700,
        RGB.astype(np.int64),
    ],
)
def test_every_depth_gives_the_8_bit_picture(image):
    np.testing.assert_array_equal(as_rgb8(image), RGB)


@pytest.mark.parametrize("dtype", [np.uint16, np.int32, np.float32])
def test_deep_grey_pillow_images_are_not_clipped(dtype):
    np.testing.assert_array_equal(as_rgb8(Image.fromarray(RGB[..., 0].astype(dtype) * 8)), RGB[..., [0, 0, 0]])


@pytest.mark.parametrize("profile", [{"driver": "PNG"}, {"photometric": "RGB"}])
def test_16_bit_colour_that_pillow_truncates_is_refused(tmp_path, profile):
    path = write_raster(tmp_path / "a", RGB.astype(np.uint16) * 8, **profile)
    with Image.open(path) as image, pytest.raises(ValueError, match="16-bit"):
        as_rgb8(image)


def test_a_dim_8_bit_picture_in_a_wider_type_is_not_stretched():
    np.testing.assert_array_equal(as_rgb8((RGB // 4).astype(np.int32)), RGB // 4)


def test_8_bit_pixels_ignore_the_models_range():
    np.testing.assert_array_equal(as_rgb8(RGB, (0, 2000)), RGB)


def test_the_models_range_keeps_a_dark_tile_dark():
    np.testing.assert_array_equal(as_rgb8((RGB // 8).astype(np.uint16) * 16, (0, 4080)), RGB // 8)


@pytest.mark.parametrize("image", [RGB / 700, RGB.astype(np.uint16) * 257])
def test_a_range_in_other_units_is_set_aside_with_a_note(image, caplog):
    pixels._note_other_units.cache_clear()
    np.testing.assert_array_equal(as_rgb8(image, (0, 2040)), RGB)
    assert "0 to 2040" in caplog.text


@pytest.mark.parametrize("fill", [np.nan, -np.inf, -9999, -32768, 65535, np.finfo(np.float32).min])
def test_undeclared_fill_does_not_set_the_range(fill):
    image = RGB.astype(np.float32) * 8
    image[:10] = fill
    np.testing.assert_array_equal(as_rgb8(image)[10:], RGB[10:])


def test_negative_data_keeps_its_contrast():
    assert np.abs(as_rgb8(RGB / 10 - 30).astype(int) - RGB).max() <= 1


@pytest.mark.parametrize("image", [np.zeros((9, 9, 4), np.uint16), np.zeros((8, 64, 64), np.uint8), np.zeros(3), "a"])
def test_what_is_not_grey_or_rgb_is_refused(image):
    with pytest.raises(ValueError, match=r"bands|array"):
        as_rgb8(image)


@pytest.mark.filterwarnings("error")
@given(st.sampled_from(["int8", "uint16", "int16", "int32", "float32", "float64"]).flatmap(lambda t: arrays(t, (5, 5))))
def test_scaling_never_reverses_two_values(image):
    levels = as_rgb8(image)[..., 0]
    known = ~np.isnan(image)
    assert (np.diff(levels[known][np.argsort(image[known])].astype(int)) >= 0).all()
