"""`rscap train`, which `training/sfrc.py` and `training/pmm.py` also call."""

import argparse
from pathlib import Path

lazy from accelerate import PartialState

from ..data import DatasetOptions, add_dataset_arguments
from ..trainers.settings import METHODS, add_setting_arguments, given_settings, resolve_settings
from .training_push import add_push_arguments, pushing
lazy from ..loading import quieten_transformers
lazy from ..trainers.run import train


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("method", choices=METHODS)
    parser.add_argument("--output_dir", type=Path, required=True, help="the run's folder; at the end, a model folder")
    parser.add_argument("--recipe", default="fast", help="fast (the default), quick, best, paper, demo or a YAML file")
    add_dataset_arguments(parser)
    add_setting_arguments(parser)
    add_push_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    dataset = DatasetOptions.from_arguments(arguments)
    settings = resolve_settings(arguments.method, arguments.recipe, given_settings(arguments))

    quieten_transformers()
    with pushing(arguments, settings) as publisher:
        train(arguments.method, dataset, settings, arguments.output_dir, on_new_best=publisher)
    if PartialState().is_main_process:
        print(arguments.output_dir)
    PartialState().destroy_process_group()
    return 0
