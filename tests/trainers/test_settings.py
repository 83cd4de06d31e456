import argparse
from dataclasses import asdict

import pytest
import yaml

from modeling_rscap.errors import InputError
from modeling_rscap.trainers.settings import add_setting_arguments, given_settings, resolve_settings


def from_flags(flags, method="pmm", recipe="fast"):
    parser = argparse.ArgumentParser()
    add_setting_arguments(parser)
    return resolve_settings(method, recipe, given_settings(parser.parse_args(flags.split())))


def test_the_paper_recipes_are_as_printed():
    sfrc, pmm = (resolve_settings(method, "paper") for method in ("sfrc", "pmm"))
    assert (sfrc.learning_rate, sfrc.weight_decay, sfrc.batch_size, sfrc.epochs) == (2.5e-4, 5e-4, 30, 100)
    assert sfrc.pretrain and sfrc.self_ensemble and sfrc.self_distillation and sfrc.scst
    assert (pmm.learning_rate, pmm.memory_slots, pmm.memory_size, pmm.hidden_size) == (5e-4, 20, 512, 512)
    assert (pmm.backbone, pmm.min_word_count, pmm.image_size, pmm.scst) == ("microsoft/resnet-101", 5, None, False)


def test_flags_override_a_file_which_overrides_its_base(tmp_path):
    (tmp_path / "mine.yaml").write_text("base: paper\nlearning_rate: 1e-3\nmixed_precision: no\nsfrc:\n  epochs: 7\n")
    settings = from_flags("--no-pretrain --scst false --grid_size none --seed 3", "sfrc", str(tmp_path / "mine.yaml"))
    assert (settings.learning_rate, settings.epochs, settings.weight_decay) == (1e-3, 7, 5e-4)
    assert (settings.pretrain, settings.scst, settings.grid_size, settings.seed) == (False, False, None, 3)


def test_saved_settings_are_a_recipe(trained_sfrc):
    saved = trained_sfrc / "settings.yaml"
    assert asdict(resolve_settings("sfrc", str(saved))) == yaml.safe_load(saved.read_text())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("learning_rat: 1", "did you mean learning_rate"),
        ("sfrc:\n  epoks: 1", "no setting 'epoks'"),
        ("epochs: 1.5", "whole number of at least 1"),
        ("dropout: nan", "from 0 to 0.99"),
        ("schedule: linear", "one of step, cosine"),
        ("- epochs", "setting: value"),
        ("epochs: [", "not valid YAML"),
        ("base: slow", "must be one of"),
        ("scst: true\ncross_entropy: false", "needs a trained model"),
    ],
)
def test_a_mistake_in_a_recipe_is_named(tmp_path, text, message):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        resolve_settings("pmm", str(tmp_path / "mine.yaml"))


@pytest.mark.parametrize("flags", ["--memory_slots 3", "--init_from model --hidden_size 3"])
def test_a_flag_that_would_do_nothing_is_an_error(flags):
    with pytest.raises(InputError, match=flags.split()[-2]):
        from_flags(flags, "sfrc")
