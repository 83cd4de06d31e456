"""Where a raster's pixels are on Earth, and how large."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from rasterio import Affine, warp
from rasterio._err import CPLE_BaseError
from rasterio.crs import CRS

from .scene import Window

WGS84 = CRS.from_epsg(4326)
EARTH_CENTRED = CRS.from_epsg(4978)
DECIMALS = 8  # of a degree: about a millimetre


@dataclass(frozen=True)
class Place:
    crs: CRS
    transform: Affine
    pixel_metres: tuple[float, float]  # across and down, at the scene's centre

    @property
    def resolution(self) -> float:
        """The side in metres of a square with one pixel's area."""
        return math.sqrt(math.prod(self.pixel_metres))

    def degrees(self, pixels: list[tuple[float, float]]) -> list[list[float]]:
        """Longitude and latitude of points given in pixels."""
        points = zip(*warp.transform(self.crs, WGS84, *_on_map(self.transform, pixels)), strict=True)
        return [[round(math.remainder(east, 360), DECIMALS), round(north, DECIMALS)] for east, north in points]

    def outline(self, window: Window) -> tuple[list[float], dict[str, Any]] | None:
        """The window's centre and its GeoJSON footprint: anticlockwise, and cut in two across the antimeridian.

        None if a corner is off the Earth, as at the rim of a geostationary image.
        """
        x, y, width, height = window
        corners = [(x, y), (x, y + height), (x + width, y + height), (x + width, y)]
        try:
            centre, *ring = self.degrees([(x + width / 2, y + height / 2), *corners])
        except CPLE_BaseError, ValueError:
            return None
        longitudes = [east for east, _ in ring]
        if max(longitudes) - min(longitudes) <= 180:
            return centre, {"type": "Polygon", "coordinates": [_anticlockwise(ring)]}
        ring = [[east % 360, north] for east, north in ring]
        halves = [half for side in (1, -1) if len(half := _cut_at_antimeridian(ring, side)) >= 3]
        return centre, {"type": "MultiPolygon", "coordinates": [[_anticlockwise(half)] for half in halves]}


def locate(crs: CRS | None, transform: Affine, whole: Window) -> Place | None:
    """None unless the raster has a grid in a coordinate system of the Earth."""
    if not crs or transform.is_identity or transform.is_degenerate:
        return None
    x, y = whole.width / 2, whole.height / 2
    steps = _on_map(transform, [(x, y), (x + 1, y), (x, y + 1)])
    try:
        # Measured in space, since a map's units may be degrees, feet, or Web Mercator's stretched metres.
        points = np.array(warp.transform(WGS84, EARTH_CENTRED, *warp.transform(crs, WGS84, *steps), zs=[0] * 3)).T
    except CPLE_BaseError:
        return None
    if not np.isfinite(points).all():
        return None
    metres = np.linalg.norm(points[1:] - points[0], axis=1)
    if crs.is_projected:
        nominal = np.hypot([transform.a, transform.b], [transform.d, transform.e]) * crs.linear_units_factor[1]
        # So that 100 m of a 0.5 m UTM raster is 200 pixels everywhere in the zone.
        if np.allclose(metres, nominal, rtol=0.01, atol=0):
            metres = nominal
    return Place(crs, transform, (float(metres[0]), float(metres[1]))) if metres.all() else None


def _on_map(transform: Affine, pixels: list[tuple[float, float]]) -> list[list[float]]:
    return (np.reshape(tuple(transform), (3, 3))[:2] @ np.array([(x, y, 1) for x, y in pixels]).T).tolist()


def _anticlockwise(ring: list[list[float]]) -> list[list[float]]:
    east, north = (np.array(ring) - ring[0]).T
    closed = [*ring, ring[0]]
    return closed if east @ np.roll(north, -1) >= north @ np.roll(east, -1) else closed[::-1]


def _cut_at_antimeridian(ring: list[list[float]], side: int) -> list[list[float]]:
    """The part west (side 1) or east (side -1) of 180 degrees, of a ring whose longitudes run from 0 to 360."""
    part = []
    for (east, north), (next_east, next_north) in zip(ring, [*ring[1:], ring[0]], strict=True):
        if (180 - east) * side >= 0:
            part.append([east, north])
        if (east - 180) * (next_east - 180) < 0:
            part.append([180, north + (next_north - north) * (180 - east) / (next_east - east)])
    return [[round(east - (360 if side < 0 else 0), DECIMALS), round(north, DECIMALS)] for east, north in part]
