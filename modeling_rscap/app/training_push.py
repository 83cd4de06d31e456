"""`--push_to_hub` for `rscap train`. These flags are no part of a run's identity, so a continued run may add them."""

import argparse
import logging
import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import InputError
from ..trainers.settings import Settings
from .push_command import PUBLIC_HELP
lazy from ..hub.publisher import Publisher
lazy from ..hub.push import Repository
lazy from ..loading import load_model

logger = logging.getLogger(__name__)


def add_push_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("publishing").add_argument
    add("--push_to_hub", action="store_true", help="push each new best model, and the final one")
    add("--hub_model_id", metavar="OWNER/NAME", help="the repository to push to")
    add("--public", action="store_true", help=PUBLIC_HELP)


@contextmanager
def pushing(arguments: argparse.Namespace, settings: Settings) -> Iterator[Publisher | None]:
    """Checks the token and the repository on the way in, and pushes the finished run on the way out."""
    if arguments.push_to_hub != bool(arguments.hub_model_id) or arguments.public > arguments.push_to_hub:
        raise InputError("to publish while training, give both --push_to_hub and --hub_model_id OWNER/NAME")
    if arguments.push_to_hub and not (settings.cross_entropy or settings.scst):
        raise InputError("--push_to_hub publishes a captioner, and this run only pre-trains a backbone")
    if not arguments.push_to_hub or os.environ.get("RANK", "0") != "0":
        yield None
        return

    repository = Repository.open(arguments.hub_model_id, arguments.public)

    publisher = Publisher(repository)
    yield publisher
    logger.info(f"the model is saved in {arguments.output_dir}; pushing it")
    publisher(*load_model(arguments.output_dir), "The final model")
    if publisher.close():
        logger.info(f"pushed to {repository.url}")
    else:
        again = shlex.join(["rscap", "push", "--model", str(arguments.output_dir), "--repo", repository.name])
        logger.warning(f"the final model is not on the Hub. To try again: {again}")
