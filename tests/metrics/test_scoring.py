import subprocess
import sys

import pytest

from modeling_rscap.errors import InputError
from modeling_rscap.metrics import EVALUATE_MODULE, NATIVE_METRICS, fit_document_frequencies, measure, score
from tests.metrics.oracle import ANNOTATIONS, coco_inputs, coco_scores, generated_case, needs_java, real_case


def assert_equal_to_pycocoevalcap(cases, apart):
    for case, inputs in zip(cases, coco_inputs(cases, apart), strict=True):
        measurement = measure(*case)
        expected = coco_scores(*inputs)
        assert tuple(measurement.scores()) == tuple(expected) == NATIVE_METRICS
        for name, (corpus, per_image) in expected.items():
            assert measurement.scores()[name] == pytest.approx(corpus, abs=1e-9), name
            assert measurement.per_image()[name] == pytest.approx(per_image, abs=1e-9), name


@needs_java
def test_generated_captions_score_as_in_pycocoevalcap():
    assert_equal_to_pycocoevalcap([generated_case(seed, images=2 + seed % 15) for seed in range(100)], apart=True)


@needs_java
def test_real_predictions_score_as_in_pycocoevalcap(real_data, real_predictions):
    assert_equal_to_pycocoevalcap([real_case(real_data, real_predictions, name) for name in ANNOTATIONS], apart=False)


def test_a_single_image_needs_document_frequencies():
    with pytest.raises(InputError, match=r"single image.*document_frequencies"):
        score(["a river"], [["a river"]])
    assert score(["a river"], [["a river"]], metrics=["rouge_l", "bleu_2"]) == pytest.approx(
        {"bleu_2": 1, "rouge_l": 1}
    )


def test_an_image_scored_alone_with_its_corpus_frequencies_keeps_its_score():
    candidates, references = generated_case(1, images=12)
    together = measure(candidates, references).per_image()["cider_d"]
    assert together.max() > 1
    for frequencies in (references, fit_document_frequencies(references)):
        alone = [score([c], [r], document_frequencies=frequencies) for c, r in zip(candidates, references, strict=True)]
        assert [scores["cider_d"] for scores in alone] == pytest.approx(together)


def test_captions_without_words_score_zero():
    assert score(["", "."], [["a river"], ["a road"]]) == dict.fromkeys(NATIVE_METRICS, 0)
    assert score(["", ""], [["."], [""]])["cider_d"] == 0


def test_a_bare_string_is_one_reference():
    assert score(["a b", "c"], ["a b", "c d"]) == score(["a b", "c"], [["a b"], ["c d"]])


@pytest.mark.parametrize(
    ("candidates", "references", "options", "message"),
    [
        ([], [], {}, "list of captions"),
        ("ab", [["a"], ["b"]], {}, "list of captions"),
        (["a"], [["a"], ["b"]], {}, "list of captions"),
        (["a", "b"], [["a"], []], {}, "image 1 has no reference"),
        (["a", None], [["a"], ["b"]], {}, "must be a string, not None"),
        (["a", "b"], [[["a"]], [["b"]]], {}, "must be a string"),
        (["a", "b"], [["a"], ["b"]], {"metrics": ["cider"]}, "unknown metrics"),
    ],
)
def test_bad_input_is_explained(candidates, references, options, message):
    with pytest.raises(InputError, match=message):
        score(candidates, references, **options)


def test_the_evaluate_module_wraps_the_same_functions(tmp_path, monkeypatch):
    evaluate = pytest.importorskip("evaluate")
    monkeypatch.setattr(evaluate.config, "HF_MODULES_CACHE", tmp_path)
    module = evaluate.load(EVALUATE_MODULE, cache_dir=str(tmp_path))
    candidates, references = generated_case(2, images=8)
    expected = measure(candidates, references)
    assert module.compute(predictions=candidates, references=references) == expected.scores()
    result = module.compute(predictions=candidates, references=references, per_image=True, intervals=True)
    assert result["per_image"]["cider_d"] == expected.per_image()["cider_d"].tolist()
    assert result["intervals"] == expected.intervals()


def test_scoring_imports_no_torch():
    code = "import sys, modeling_rscap.app.score_command; print({'torch', 'datasets', 'evaluate'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
