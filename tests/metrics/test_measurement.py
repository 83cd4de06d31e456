import numpy as np
import pytest

from modeling_rscap.errors import InputError
from modeling_rscap.metrics import Measurement, compare, measure, score
from modeling_rscap.metrics.measurement import Statistic
from tests.metrics.oracle import generated_case


def mean_of(values):
    return Measurement(len(values), {"mean": Statistic.mean_of(values)})


def test_a_resample_is_the_score_of_the_images_drawn():
    candidates, references = generated_case(3, images=20)
    drawn = np.random.default_rng(7).integers(20, size=20)
    expected = score([candidates[i] for i in drawn], [references[i] for i in drawn], document_frequencies=references)
    resampled = measure(candidates, references).resample(1, seed=7)
    assert {name: scores[0] for name, scores in resampled.items()} == pytest.approx(expected)


def test_the_interval_of_a_mean_is_the_textbook_one():
    values = np.random.default_rng(0).normal(3, 1, 400)
    half_width = 1.96 * values.std() / 20
    interval = mean_of(values).intervals()["mean"]
    assert interval == pytest.approx((values.mean() - half_width, values.mean() + half_width), abs=half_width / 12)
    assert mean_of(values).intervals()["mean"] == interval


def test_pairing_finds_a_small_steady_gain_and_not_noise():
    chance = np.random.default_rng(0)
    values, noise = chance.normal(3, 1, 58), chance.normal(0, 0.05, 58)
    gain = compare(mean_of(values + 0.05 + noise), mean_of(values))["mean"]
    assert gain["difference"] == pytest.approx(0.05 + noise.mean())
    assert 0 < gain["interval"][0] < gain["difference"] < gain["interval"][1] < 0.1
    assert gain["p_value"] < 0.01
    # One standard error is a two-sided p of 0.317.
    shifted = noise - noise.mean() + noise.std() / np.sqrt(58)
    assert compare(mean_of(values + shifted), mean_of(values))["mean"]["p_value"] == pytest.approx(0.317, abs=0.04)
    assert compare(mean_of(values), mean_of(values))["mean"] == {"difference": 0, "interval": (0, 0), "p_value": 1}


def test_too_few_or_unpaired_images_are_refused():
    with pytest.raises(InputError, match="at least two images"):
        mean_of([1]).intervals()
    with pytest.raises(InputError, match="not 2 and 3"):
        compare(mean_of([1, 2]), mean_of([1, 2, 3]))
