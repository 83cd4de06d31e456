import json
import os
import re
import sys
from pathlib import Path

import pytest
from pycocoevalcap.meteor.meteor import Meteor

from modeling_rscap.metrics import METRICS, NATIVE_METRICS, measure, score
from tests.metrics.oracle import ANNOTATIONS, coco_inputs, generated_case, needs_java, real_case

CASE = (["A river.", "a road"], [["a wide river"], ["a road", "Two roads"]])


@pytest.fixture
def stand_in_java(tmp_path, monkeypatch):
    """Leaves only this test's folder on PATH. The function puts a Python program there under the name `java`."""
    monkeypatch.setenv("PATH", str(tmp_path))

    def install(program):
        (tmp_path / "java").write_text(f"#!{sys.executable} -S\nimport json, sys, time\n{program}\n")
        (tmp_path / "java").chmod(0o755)

    return install


@needs_java
def test_meteor_equals_pycocoevalcap():
    # METEOR takes ten seconds to start, so the real predictions, where they are at hand, share this one run.
    cases = [generated_case(4, images=60), (["the cars are parked", "a"], [["an automobile parks"], ["", "b"]])]
    if {"RSCAP_DATA", "RSCAP_PREDICTIONS"} <= set(os.environ):
        folders = Path(os.environ["RSCAP_DATA"]), Path(os.environ["RSCAP_PREDICTIONS"])
        cases += [real_case(*folders, name) for name in ANNOTATIONS]
    everything = [[entry for case in cases for entry in case[side]] for side in (0, 1)]
    ours = measure(*everything, metrics=["meteor"]).statistics["meteor"]
    theirs, start = Meteor(), 0
    for inputs in coco_inputs(cases):
        corpus, per_image = theirs.compute_score(*inputs)
        rows, start = ours.rows[start : start + len(per_image)], start + len(per_image)
        assert ours.formula(rows.sum(axis=0)) == pytest.approx(corpus, abs=1e-9)
        assert ours.formula(rows) == pytest.approx(per_image, abs=1e-9)


@pytest.mark.parametrize("metric", ["meteor", "spice"])
@pytest.mark.parametrize(
    ("program", "timeout", "advice"),
    [
        (None, 30, "apt install"),
        ("sys.exit('Could not reserve enough space')", 30, "Could not reserve enough space.*free memory"),
        ("time.sleep(60)", 0.2, "no answer in 0.2 s.*java_timeout"),
        ("print('nonsense')", 30, "java -version|no score"),
    ],
)
def test_a_broken_java_leaves_the_other_scores(stand_in_java, caplog, metric, program, timeout, advice):
    if program:
        stand_in_java(program)
    measurement = measure(*CASE, metrics=[*NATIVE_METRICS, metric], spice_jars=[__file__], java_timeout=timeout)
    assert measurement.scores() == score(*CASE)
    assert list(measurement.unavailable) == [metric]
    assert re.search(advice, caplog.text)


def test_a_missing_extra_and_missing_jars_are_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pycocoevalcap", None)
    unavailable = measure(*CASE, metrics=METRICS, spice_jars=["absent.jar"]).unavailable
    assert "rscap[meteor]" in unavailable["meteor"]
    assert "CoreNLP 3.6.0" in unavailable["spice"]
    assert "absent.jar" in unavailable["spice"]


def test_spice_is_sent_tokens_and_jars_and_read_back_by_image(stand_in_java, tmp_path):
    """This tests our side of the exchange only: SPICE itself needs CoreNLP 3.6.0."""
    stand_in_java(f"""
out = sys.argv.index("-out")
job = json.load(open(sys.argv[out - 1]))
json.dump([sys.argv, job], open({str(tmp_path / "sent.json")!r}, "w"))
rows = [dict(image_id=row["image_id"], scores=dict(All=dict(f=len(row["refs"]) / 4))) for row in reversed(job)]
json.dump(rows, open(sys.argv[out + 1], "w"))
""")
    assert measure(*CASE, metrics=["spice"], spice_jars=[__file__]).per_image()["spice"].tolist() == [0.25, 0.5]
    command, job = json.loads((tmp_path / "sent.json").read_text())
    assert command[command.index("-cp") + 1].endswith(f"spice-1.0.jar{os.pathsep}{__file__}")
    assert job[1] == {"image_id": 1, "test": "a road", "refs": ["a road", "two roads"]}
