import json
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from rasterio import Affine

from modeling_rscap.errors import InputError
from modeling_rscap.imagery import Window, open_scene
from modeling_rscap.imagery.tiling import Length, Tiling, read_tile
from tests.imagery.rasters import ROTATED, UTM, gdal, needs_gdal, noise, write_raster


def blank(width, height, metres=None):
    place = metres and SimpleNamespace(pixel_metres=(metres, metres), resolution=metres)
    return SimpleNamespace(name="a.tif", width=width, height=height, place=place)


@given(st.integers(1, 90), st.integers(1, 90), st.integers(4, 50), st.integers(0, 75))
def test_distinct_tiles_of_one_size_cover_the_scene(width, height, size, percent):
    grid = Tiling(Length(size), Length(percent, "%")).grid(blank(width, height))
    covered = np.zeros((height, width), bool)
    for x, y, across, down in grid:
        assert covered[y : y + down, x : x + across].shape == (min(size, height), min(size, width))
        covered[y : y + down, x : x + across] = True
    assert covered.all()
    assert len(set(grid)) == len(grid)


@pytest.mark.parametrize(
    "tiling, scene, side, columns",
    [
        (Tiling(), blank(1024, 1024), 1024, [0]),
        (Tiling(), blank(1025, 300), 256, [0, 256, 512, 768, 769]),
        (Tiling(trained_pixels=600), blank(1200, 600, 0.5), 600, [0, 600]),
        (Tiling(trained_metres=200, trained_pixels=500), blank(1200, 600, 0.5), 400, [0, 400, 800]),
        (Tiling(trained_metres=200, trained_pixels=600), blank(1200, 600), 600, [0, 600]),
        (Tiling(Length(50, "m"), Length(10, "m")), blank(260, 100, 0.5), 100, [0, 80, 160]),
        (Tiling(Length(100), trained_metres=77, trained_pixels=256), blank(200, 100, 10), 100, [0, 100]),
    ],
)
def test_tile_sizes(tiling, scene, side, columns):
    grid = tiling.grid(scene)
    assert (grid.width, grid.columns) == (side, columns)


@pytest.mark.parametrize(
    "tiling, scene, cause",
    [
        (Tiling(trained_metres=77, trained_pixels=256), blank(5000, 5000, 10), "10 m.*0.301 m.*--tile_size"),
        (Tiling(trained_metres=77, trained_pixels=256), blank(256, 256, 10), "10 m"),
        (Tiling(Length(50, "m")), blank(500, 500), "not georeferenced"),
        (Tiling(Length(0)), blank(500, 500), "larger --tile_size"),
        (Tiling(Length(64), Length(64)), blank(500, 500), "--overlap"),
        (Tiling(Length(8)), blank(60_000, 60_000), "over the limit"),
    ],
)
def test_refusals(tiling, scene, cause):
    with pytest.raises(InputError, match=cause):
        tiling.grid(scene)


def test_lengths_as_typed():
    parsed = [Length.parse(text, "--tile_size") for text in ("256", "256px", "76.8 M")]
    assert parsed == [Length(256), Length(256), Length(76.8, "m")]
    for text in ("", "-5", "0.25", "1km", "25%", "nan"):
        with pytest.raises(InputError, match="--tile_size takes"):
            Length.parse(text, "--tile_size")


def test_a_scene_is_scaled_once_so_a_dark_tile_stays_dark(tmp_path):
    picture = np.hstack([noise(40, 1100), noise(40, 1100) // 8])
    picture[:, :20] = 255
    with open_scene(write_raster(tmp_path / "a.tif", picture.astype(np.uint16) * 16)) as scene:
        for window in Tiling(Length(550)).grid(scene):
            assert_array_equal(read_tile(scene, window), picture[:, window.x : window.x + 550])


@pytest.mark.parametrize(
    "dtype, fill, nodata",
    [("uint8", 0, None), ("uint8", 255, 255), ("int16", -1, -1), ("int16", -9999, None), ("float32", np.nan, None)],
)
def test_tiles_with_next_to_no_data_are_empty(tmp_path, dtype, fill, nodata):
    pixels = noise(20, 80).astype(dtype)
    pixels[:, 30:79] = fill
    with open_scene(write_raster(tmp_path / "a.tif", pixels, nodata=nodata)) as scene:
        empty = [read_tile(scene, window) is None for window in Tiling(Length(20)).grid(scene)]
    assert empty == [False, False, True, True]


@pytest.mark.parametrize("profile", [UTM, {"driver": "PNG"}])
def test_a_large_tile_is_averaged_down(tmp_path, profile):
    pixels = noise(8, 2048)
    with open_scene(write_raster(tmp_path / "a", pixels, **profile)) as scene:
        assert_allclose(read_tile(scene, scene.whole), pixels.reshape(4, 2, 1024, 2, 3).mean(axis=(1, 3)), atol=1)


@pytest.mark.parametrize(
    "crs, transform, metres",
    [
        ("EPSG:32633", ROTATED["transform"], (0.5, 0.5)),
        ("EPSG:2263", Affine(2, 0, 1_000_000, 0, -2, 200_000), (0.6096, 0.6096)),  # feet
        ("EPSG:3857", Affine(1, 0, 0, 0, -1, 8_399_738), (0.5, 0.5)),  # at 60 degrees north
        ("EPSG:4326", Affine(1e-5, 0, 10, 0, -1e-5, 60), (0.558, 1.114)),
    ],
)
def test_pixel_sizes_are_metres_on_the_ground(tmp_path, crs, transform, metres):
    with open_scene(write_raster(tmp_path / "a.tif", noise(), crs=crs, transform=transform)) as scene:
        assert scene.place.pixel_metres == pytest.approx(metres, rel=0.005)


@pytest.mark.parametrize("crs", [None, 'LOCAL_CS["site",UNIT["metre",1]]'])
def test_a_local_grid_has_no_place(tmp_path, crs):
    with open_scene(write_raster(tmp_path / "a.tif", noise(), crs=crs, transform=UTM["transform"])) as scene:
        assert scene.place is None


def area(ring):
    east, north = (np.array(ring) - ring[0]).T
    return (east[:-1] @ north[1:] - north[:-1] @ east[1:]) / 2


@needs_gdal
@pytest.mark.parametrize("place", [UTM, ROTATED, {**UTM, "transform": Affine(0.5, 0, 400_000, 0, 0.5, 5_000_000)}])
def test_a_footprint_is_gdals_extent_of_that_window(tmp_path, place):
    path, window = write_raster(tmp_path / "a.tif", noise(), **place), Window(7, 11, 30, 20)
    gdal("gdal_translate", "-srcwin", *window, path, tmp_path / "cut.tif")
    (expected,) = json.loads(gdal("gdalinfo", "-json", tmp_path / "cut.tif"))["wgs84Extent"]["coordinates"]
    with open_scene(path) as scene:
        centre, footprint = scene.place.outline(window)
    (ring,) = footprint["coordinates"]
    assert area(ring) > 0
    # gdalinfo prints seven decimals.
    assert_allclose(ring, expected if area(expected) > 0 else expected[::-1], rtol=0, atol=1e-7)
    assert_allclose(centre, np.mean(expected[:4], axis=0), rtol=0, atol=1e-7)


def test_a_window_off_the_earth_has_no_footprint(tmp_path):
    place = {"crs": "+proj=ortho +datum=WGS84", "transform": Affine(3e5, 0, -7.2e6, 0, -3e5, 6e6)}
    with open_scene(write_raster(tmp_path / "a.tif", noise(), **place)) as scene:
        assert scene.place.outline(Window(22, 18, 4, 4))[0] == [0, 0]
        assert scene.place.outline(Window(0, 0, 4, 4)) is None


def test_a_footprint_is_cut_at_the_antimeridian(tmp_path):
    place = {"crs": "EPSG:4326", "transform": Affine(0.001, 0, 179.99, 0, -0.001, -16)}
    with open_scene(write_raster(tmp_path / "a.tif", noise(), **place)) as scene:
        centre, footprint = scene.place.outline(scene.whole)
    (west,), (east,) = footprint["coordinates"]
    assert centre == [-179.986, -16.02]
    assert [{point[0] for point in ring} for ring in (west, east)] == [{179.99, 180}, {-180, -179.962}]
    assert (area(west), area(east)) == pytest.approx((0.01 * 0.04, 0.038 * 0.04))
