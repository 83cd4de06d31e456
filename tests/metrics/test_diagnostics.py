from modeling_rscap.metrics import KnownCaptions, diagnose, ends_in_function_word


def test_endings():
    assert ends_in_function_word(["a", "road", "with", "a"])
    assert not ends_in_function_word(["a", "road", "with", "trees", "around", "it"])
    assert not ends_in_function_word(["a", "road", "with", "trees", "beside"])
    assert not ends_in_function_word([])


def test_shares_ignore_case_and_punctuation():
    captions = ["a river", "A river.", "a road with a.", "a lake", ""]
    assert diagnose(captions, KnownCaptions(["a River .", "a wide lake"])) == {
        "distinct": 0.8,
        "copied_from_training": 0.4,
        "ends_in_function_word": 0.2,
        "empty": 0.2,
    }
    assert diagnose(captions)["copied_from_training"] is None
