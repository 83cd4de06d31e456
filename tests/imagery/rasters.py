"""Small rasters made for a test."""

import shutil
import subprocess
import warnings

import numpy as np
import pytest
import rasterio
from rasterio import Affine
from rasterio.enums import ColorInterp

UTM = {"crs": "EPSG:32633", "transform": Affine(0.5, 0, 400_000, 0, -0.5, 5_000_000)}
COS, SIN = 0.5 * np.cos(0.5), 0.5 * np.sin(0.5)
ROTATED = {"crs": "EPSG:32633", "transform": Affine(COS, SIN, 400_000, SIN, -COS, 5_000_000)}

needs_gdal = pytest.mark.skipif(not shutil.which("ogrinfo"), reason="needs GDAL's command-line tools")


def gdal(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True, **options).stdout


def noise(height=40, width=48, seed=0):
    """8-bit RGB with enough white that scaling to the 99.9th percentile restores it exactly."""
    pixels = np.random.default_rng(seed).integers(1, 256, (height, width, 3), dtype=np.uint8)
    pixels[:, -1] = 255
    return pixels


def write_raster(path, pixels, tags=None, driver="GTiff", **profile):
    bands = np.atleast_3d(pixels).transpose(2, 0, 1)
    shape = dict(zip(("count", "height", "width"), bands.shape, strict=True))
    with (
        warnings.catch_warnings(action="ignore"),
        rasterio.open(path, "w", driver=driver, dtype=bands.dtype, **shape, **profile) as raster,
    ):
        if tags:
            raster.colorinterp = [ColorInterp[tag] for tag in tags]
        raster.write(bands)
    return path


def vrt_text(source, relative=1, width=48, height=40):
    bands = "".join(
        f'<VRTRasterBand dataType="Byte" band="{band}"><SimpleSource>'
        f'<SourceFilename relativeToVRT="{relative}">{source}</SourceFilename><SourceBand>{band}</SourceBand>'
        "</SimpleSource></VRTRasterBand>"
        for band in (1, 2, 3)
    )
    return f'<VRTDataset rasterXSize="{width}" rasterYSize="{height}">{bands}</VRTDataset>'


def squares(levels, side=16):
    """Flat grey squares, laid out as the nested list of their levels."""
    return np.kron(levels, np.ones((side, side)))[..., None].repeat(3, axis=2).astype(np.uint8)
