"""Drawn aerial scenes with captions, for the demo and the tests. Each caption says only what the drawing shows."""

import json
import math
from collections.abc import Callable
from pathlib import Path
from random import Random

import numpy as np
from PIL import Image, ImageDraw

Colour = tuple[int, int, int]
Point = tuple[float, float]

GRASS, SAND, CONCRETE, ASPHALT = (112, 152, 84), (208, 184, 132), (158, 158, 154), (62, 63, 68)
WATER, SHADOW, WHITE = (40, 88, 142), (44, 48, 46), (242, 242, 238)
ROOFS = {"red": (196, 62, 46), "blue": (58, 110, 214), "white": WHITE}
NUMBERS = {2: "two", 4: "four"}


class Canvas:
    """Draws in a unit square, turned about its centre by a random angle, at twice the size for smooth edges."""

    def __init__(self, size: int, random: Random) -> None:
        self.random = random
        self._side = 2 * size
        self._image = Image.new("RGB", (self._side, self._side))
        self._draw = ImageDraw.Draw(self._image)
        angle = random.uniform(0, 2 * math.pi)
        self._turn = complex(math.cos(angle), math.sin(angle))

    def near(self, value: float, spread: float = 0.02) -> float:
        return value + self.random.uniform(-spread, spread)

    def _place(self, x: float, y: float) -> Point:
        point = complex(x - 0.5, y - 0.5) * self._turn
        return (point.real + 0.5) * self._side, (point.imag + 0.5) * self._side

    def _shade(self, colour: Colour) -> tuple[int, ...]:
        shift = self.random.randint(-9, 9)
        return tuple(channel + shift for channel in colour)

    def polygon(self, points: list[Point], colour: Colour) -> None:
        self._draw.polygon([self._place(*point) for point in points], self._shade(colour))

    def box(self, x: float, y: float, width: float, height: float, colour: Colour) -> None:
        corners = ((-1, -1), (1, -1), (1, 1), (-1, 1))
        self.polygon([(x + across * width / 2, y + down * height / 2) for across, down in corners], colour)

    def disc(self, x: float, y: float, radius: float, colour: Colour) -> None:
        self._draw.circle(self._place(x, y), radius * self._side, self._shade(colour))

    def fill(self, colour: Colour) -> None:
        self.box(0.5, 0.5, 2, 2, colour)

    def trees(self, count: int) -> None:
        for _ in range(count):
            x, y, radius = self.near(0.5, 0.7), self.near(0.5, 0.7), self.near(0.045, 0.012)
            self.disc(x + 0.012, y + 0.012, radius, (22, 52, 30))
            self.disc(x, y, radius, (42, self.random.randint(84, 116), 46))

    def road(self, y: float, width: float) -> None:
        self.box(0.5, y, 2, width, ASPHALT)
        for dash in range(-2, 10):
            self.box(dash / 7, y, 0.07, 0.012, WHITE)

    def photograph(self) -> Image.Image:
        """The drawing with sensor noise, which also makes every image distinct."""
        pixels = np.asarray(self._image.reduce(2))
        noise = np.random.default_rng(self.random.getrandbits(64)).integers(-4, 5, (*pixels.shape[:2], 1))
        return Image.fromarray((pixels + noise).clip(0, 255).astype(np.uint8))


def _forest(canvas: Canvas) -> list[str]:
    canvas.fill((34, 74, 40))
    canvas.trees(220)
    return ["a dense forest of green trees", "many green trees grow in a dense forest", "this is a dense green forest"]


def _river(canvas: Canvas) -> list[str]:
    land = canvas.random.choice(("forest", "desert"))
    if land == "forest":
        _forest(canvas)
    else:
        canvas.fill(SAND)
        for _ in range(30):
            canvas.box(canvas.near(0.5, 0.7), canvas.near(0.5, 0.7), 0.25, 0.02, (190, 164, 114))
    phase, bend, width = canvas.near(0, math.pi), canvas.near(0.09, 0.04), canvas.near(0.11)
    course = [(step / 20, 0.5 + bend * math.sin(step / 3 + phase)) for step in range(-6, 27)]
    for reach, colour in ((width + 0.02, (150, 146, 104)), (width, WATER)):
        canvas.polygon([(x, y - reach) for x, y in course] + [(x, y + reach) for x, y in reversed(course)], colour)
    return [
        f"a river winds through the {land}",
        f"a blue river flows through the {land}",
        f"there is a winding river in the {land}",
    ]


def _fields(canvas: Canvas) -> list[str]:
    name, (red, green, blue) = canvas.random.choice((("green", (126, 184, 66)), ("yellow", (216, 190, 62))))
    canvas.fill((116, 88, 58))
    width, height = canvas.near(0.36, 0.06), canvas.near(0.3, 0.06)
    for row in range(-3, 4):
        offset = canvas.near(0.5, 0.15)
        for column in range(-3, 4):
            x, y, dark = offset + column * width, 0.5 + row * height, canvas.random.randint(0, 36)
            canvas.box(x, y, width - 0.03, height - 0.03, (red - dark, green - dark, blue))
            for furrow in (-0.25, 0, 0.25):
                canvas.box(x, y + furrow * height, width - 0.05, 0.006, (red - dark - 24, green - dark - 24, blue))
    return [
        f"{name} fields are divided by dirt tracks",
        f"a piece of farmland with {name} fields",
        f"there are many {name} fields on the farmland",
    ]


def _houses(canvas: Canvas) -> list[str]:
    roof = canvas.random.choice(list(ROOFS))
    canvas.fill(GRASS)
    canvas.trees(16)
    middle = canvas.near(0.5, 0.06)
    canvas.road(middle, 0.12)
    for side in (-0.19, 0.19):
        for place in range(-1, 6):
            x, y = canvas.near(place * 0.23), canvas.near(middle + side)
            canvas.box(x + 0.015, y + 0.015, 0.16, 0.15, SHADOW)
            canvas.box(x, y, 0.16, 0.15, ROOFS[roof])
            canvas.box(x, y, 0.16, 0.004, CONCRETE)
    return [
        f"houses with {roof} roofs stand along a road",
        f"a road runs between houses with {roof} roofs",
        f"there are many houses with {roof} roofs beside a road",
    ]


def _airport(canvas: Canvas) -> list[str]:
    planes = canvas.random.choice((0, 2))
    canvas.fill(GRASS)
    canvas.box(0.5, 0.62, 0.9, 0.5, CONCRETE)
    canvas.road(canvas.near(0.26), 0.24)
    wing = [(0, -0.2), (0.03, -0.15), (0.03, -0.06), (0.18, 0.03), (0.18, 0.07), (0.03, 0.03), (0.02, 0.12)]
    half = [*wing, (0.08, 0.17), (0, 0.17)]
    for place in range(planes):
        x, y = canvas.near(0.3 + 0.4 * place), canvas.near(0.64)
        for shift, colour in ((0.015, ASPHALT), (0, WHITE)):
            outline = half + [(-across, down) for across, down in reversed(half)]
            canvas.polygon([(x + across + shift, y + down + shift) for across, down in outline], colour)
    if not planes:
        return ["an empty runway at an airport", "an airport with a runway and no planes", "the runway is empty"]
    return [
        "two white planes are parked beside a runway",
        "an airport with two planes and a runway",
        "there are two planes next to the runway",
    ]


def _tanks(canvas: Canvas) -> list[str]:
    count = canvas.random.choice(list(NUMBERS))
    canvas.fill((140, 112, 88))
    canvas.box(0.5, 0.5, 2, 0.025, CONCRETE)
    for x, y in canvas.random.sample([(0.31, 0.31), (0.69, 0.31), (0.31, 0.69), (0.69, 0.69)], count):
        x, y = canvas.near(x), canvas.near(y)
        canvas.disc(x + 0.02, y + 0.02, 0.145, SHADOW)
        canvas.disc(x, y, 0.145, WHITE)
        canvas.disc(x, y, 0.025, CONCRETE)
    return [
        f"{NUMBERS[count]} white storage tanks stand on bare ground",
        f"there are {NUMBERS[count]} round storage tanks",
        f"an industrial area with {NUMBERS[count]} storage tanks",
    ]


def _harbour(canvas: Canvas) -> list[str]:
    canvas.fill(WATER)
    canvas.box(0.5, canvas.near(1.12, 0.05), 2, 0.5, CONCRETE)
    for pier in (canvas.near(0.27), canvas.near(0.73)):
        canvas.box(pier, 0.55, 0.04, 0.9, (166, 134, 96))
        for berth in range(6):
            for side in canvas.random.choice(((-1,), (1,), (-1, 1), (-1, 1))):
                hull = ((0.03, -0.03), (0.13, -0.03), (0.18, 0), (0.13, 0.03), (0.03, 0.03))
                canvas.polygon([(pier + side * along, 0.15 + berth * 0.115 + beam) for along, beam in hull], WHITE)
    return [
        "many white boats are docked in a harbour",
        "a harbour with boats along two piers",
        "there are many boats on the blue water of a harbour",
    ]


SCENES: tuple[Callable[[Canvas], list[str]], ...] = (_river, _houses, _airport, _fields, _tanks, _harbour, _forest)


def write_scenes(folder: Path, count: int, size: int = 64, seed: int = 0) -> Path:
    """Write `count` PNG scenes, each kind in turn, and their `metadata.jsonl`. Another seed gives other images."""
    folder.mkdir(parents=True, exist_ok=True)
    lines = []
    for index in range(count):
        canvas = Canvas(size, Random(f"{seed}:{index}"))
        captions = SCENES[index % len(SCENES)](canvas)
        name = f"scene_{index:04d}.png"
        canvas.photograph().save(folder / name, compress_level=1)
        lines.append(json.dumps({"file_name": name, "captions": captions}) + "\n")
    (folder / "metadata.jsonl").write_text("".join(lines), encoding="utf-8")
    return folder
