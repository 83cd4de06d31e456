"""`rscap caption`: images, folders and scenes to text, JSON Lines, CSV, GeoJSON or a map."""

import argparse
import logging
import math
import sys
from contextlib import ExitStack, closing
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..imagery import IMAGE_SUFFIXES, find_images, parse_bands
from ..imagery.tiling import WHOLE_IMAGE_SIDE, Length, Tiling
from .bulk.job import Job, stamp
from .bulk.journal import journal_path, open_journal
from .bulk.map_page import MAX_MAP_IMAGES, MapPage
from .bulk.team import Team, Work
from .bulk.tiles import Reading, TileCaptioner
from .bulk.writers import SUFFIXES, WRITERS, open_output
from .captioner import MODEL_HELP, Captioner, add_generation_arguments, generation_options
lazy from ..bundled import read_record

logger = logging.getLogger(__name__)

MAX_BATCH_SIZE = 1024


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", type=Path, metavar="INPUT", help="an image, a scene or a folder of them")
    parser.add_argument("--model", help=MODEL_HELP)
    parser.add_argument("--device", help="such as cpu or cuda (default: the best there is)")
    parser.add_argument("--batch_size", type=int, default=16, help="tiles captioned at once (default: 16)")
    output = parser.add_argument_group("output")
    output.add_argument("--output", type=Path, metavar="FILE", help="repeat the command to continue an interrupted job")
    output.add_argument("--format", choices=WRITERS, help="default: by the ending of --output, or else text")
    output.add_argument("--map", type=Path, metavar="FILE.html", help="also write a page that shows the captions")
    output.add_argument("--overwrite", action="store_true", help="replace existing files and start from the beginning")
    imagery = parser.add_argument_group("imagery")
    imagery.add_argument("--bands", metavar="R,G,B", help="such as 3,2,1 (default: the file's colour tags)")
    imagery.add_argument(
        "--value_range", nargs=2, type=float, metavar=("LOW", "HIGH"), help="black and white, for data not of 8 bits"
    )
    imagery.add_argument(
        "--tile_size",
        metavar="SIZE",
        help=f"pixels (256) or metres (100m). Default: the model's, for images over {WHOLE_IMAGE_SIDE} pixels a side",
    )
    imagery.add_argument("--overlap", default="0", metavar="SIZE", help="pixels (32), metres (20m) or a share (25%%)")
    add_generation_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    # Whatever can be refused is refused before the model is loaded.
    bands = parse_bands(arguments.bands) if arguments.bands else None
    size = Length.parse(arguments.tile_size, "--tile_size") if arguments.tile_size else None
    overlap = Length.parse(arguments.overlap, "--overlap", ("px", "m", "%"))
    generation = generation_options(arguments)
    _check_numbers(arguments)
    arguments.format = _format(arguments)
    team = Team()
    paths = _check_files(arguments) if team.index == 0 else []

    captioner = Captioner.load(arguments.model, arguments.device or team.device)
    trained = captioner.processor.image_processor
    reading = Reading(bands, arguments.value_range, trained.bands, trained.value_range)
    with closing(TileCaptioner(reading, partial(captioner.caption, **generation))) as work:
        if team.index > 0:
            team.follow(work)
            return 0
        tiling = Tiling(size, overlap, trained.ground_size, trained.tile_pixels)
        job = Job(paths, reading, tiling, arguments.batch_size, needs_place=arguments.format == "geojson")
        settings = {
            "inputs": [path.resolve() for path in arguments.inputs],
            "model": _model_version(arguments.model, captioner),
            "bands or range": reading,
            "tiling": tiling,
            "decoding": generation,
        }
        _write(job, team, work, arguments, settings)
    logger.info("%s%s", job.summary(), f" {team.size} processes shared the work." if team.size > 1 else "")
    return 1 if job.failed else 0


def _write(job: Job, team: Team, work: Work, arguments: argparse.Namespace, settings: dict[str, Any]) -> None:
    output, page = arguments.output, MapPage(job.reading)
    with ExitStack() as stack:
        journal = stack.enter_context(open_journal(output, settings, afresh=arguments.overwrite)) if output else None
        rounds = stack.enter_context(closing(job.captions(team, work, journal)))
        # The output is opened at the first caption, so a job that only fails leaves no file and empties none.
        first = next(filter(None, rounds), [])
        if first or not job.failed:
            file = stack.enter_context(open_output(output)) if output else sys.stdout
            writer = WRITERS[arguments.format](file)
            stack.callback(writer.finish)
            for captioned in chain([first], rounds):
                for tile, outcome in captioned:
                    writer.write(tile, outcome)
                    if arguments.map:
                        page.add(tile, outcome)
                file.flush()
        team.dismiss()
        if page.tiles:
            page.save(arguments.map)


def _check_numbers(arguments: argparse.Namespace) -> None:
    if not 1 <= arguments.batch_size <= MAX_BATCH_SIZE:
        raise InputError(f"--batch_size must be from 1 to {MAX_BATCH_SIZE}.")
    low, high = arguments.value_range or (0, 1)
    if not 0 < high - low < math.inf:
        raise InputError("--value_range takes the value for black and then a higher one for white, such as 0 3000.")


def _format(arguments: argparse.Namespace) -> str:
    if arguments.format or not arguments.output:
        return arguments.format or "text"
    suffix = arguments.output.suffix.lower()
    if suffix and suffix not in SUFFIXES:
        raise InputError(f"No format goes with {suffix}. End --output in {', '.join(SUFFIXES)}, or give --format.")
    return SUFFIXES.get(suffix, "text")


def _check_files(arguments: argparse.Namespace) -> list[Path]:
    """The images to caption, once it is clear that the outputs can be written and destroy nothing."""
    paths = find_images(arguments.inputs)
    output, page = arguments.output, arguments.map
    if page and len(paths) > MAX_MAP_IMAGES:
        raise InputError(
            f"--map shows at most {MAX_MAP_IMAGES:,} files, not {len(paths):,}. "
            "Join them into one scene with gdalbuildvrt, or write GeoJSON."
        )
    if output and page and output.resolve() == page.resolve():
        raise InputError("--output and --map name the same file.")
    targets = [target for target in (output, page) if target]
    for target in targets:
        if target.suffix.lower() in IMAGE_SUFFIXES or (target.exists() and not target.is_file()):
            raise InputError(f"{target} is an image, a folder or a device. Name a text file to write.")
        continued = target == output and journal_path(target).exists()
        if target.exists() and not (arguments.overwrite or continued):
            raise InputError(f"{target} exists. Pass --overwrite to replace it, or choose another name.")
    for target in targets:
        target.parent.mkdir(parents=True, exist_ok=True)
    return paths


def _model_version(name: str | None, captioner: Captioner) -> str:
    if name is None:
        return read_record()["weights_digest"]
    if Path(name).is_dir():
        return stamp(*sorted(Path(name).glob("*.safetensors")), *Path(name).glob("generation_config.json"))
    return f"{name}@{getattr(captioner.model.config, '_commit_hash', None)}"
