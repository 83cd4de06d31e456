"""METEOR 1.5 and SPICE, from the jars that pycocoevalcap ships.

Its own wrappers are not used: they wait for ever on a Java that hangs, and SPICE's downloads CoreNLP unasked.
"""

import importlib.util
import json
import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from .measurement import Statistic
from .ngrams import Floats

# METEOR 1.5's settings for English. The stages are exact words, stems, synonyms and paraphrases.
_ALPHA, _BETA, _GAMMA, _DELTA = 0.85, 0.2, 0.6, 0.75
_STAGE_WEIGHTS = np.array([1.0, 0.6, 0.8, 0.6])
# A row that the jar prints. Each pair of columns is (candidate, reference).
_LENGTHS, _FUNCTION_WORDS, _STAGES, _CHUNKS, _MATCHED = slice(0, 2), slice(2, 4), slice(4, 20), 20, slice(21, 23)
_COLUMNS = 23


class UnavailableError(Exception):
    """A Java metric could not be computed. The message gives the fix."""


def meteor(candidates: Sequence[str], references: Sequence[Sequence[str]], timeout: float) -> Statistic:
    """Captions are tokenised already, and joined by spaces."""
    lines = (
        " ||| ".join(text.replace("|||", "") for text in ("SCORE", *texts, candidate)) + "\n"
        for candidate, texts in zip(candidates, references, strict=True)
    )
    jar = _pycocoevalcap() / "meteor" / "meteor-1.5.jar"
    output = _run_java(
        ["-Xmx2G", "-jar", str(jar), "-", "-", "-stdio", "-l", "en", "-norm"],
        "".join(lines),
        timeout,
        needs="Java 8 or later and 2 GB of free memory",
    )
    try:
        rows = np.array(output.split(), dtype=np.float64).reshape(len(candidates), _COLUMNS)
    except ValueError:
        raise UnavailableError(f"Java answered {output[:200]!r}; check that `java -version` works") from None
    # A caption that matches whole, in one piece, pays no penalty for that piece.
    rows[(rows[:, _MATCHED] == rows[:, _LENGTHS]).all(axis=1) & (rows[:, _CHUNKS] == 1), _CHUNKS] = 0
    return Statistic(rows, _meteor_formula)


def _meteor_formula(totals: Floats) -> Floats:
    """The jar's last step (Denkowski and Lavie 2014), done here so that a bootstrap needs no more Java."""
    kind_weights = np.array([_DELTA, 1 - _DELTA])
    stages = totals[..., _STAGES].reshape(*totals.shape[:-1], 4, 2, 2)  # [stage, content or function word, side]
    matched = np.einsum("...skd,s,k->...d", stages, _STAGE_WEIGHTS, kind_weights)
    function_words = totals[..., _FUNCTION_WORDS]
    lengths = _DELTA * (totals[..., _LENGTHS] - function_words) + (1 - _DELTA) * function_words
    with np.errstate(invalid="ignore", divide="ignore"):
        precision, recall = np.moveaxis(matched / lengths, -1, 0)
        mean = precision * recall / (_ALPHA * precision + (1 - _ALPHA) * recall)
        fragmentation = totals[..., _CHUNKS] / totals[..., _MATCHED].mean(axis=-1)
        return np.nan_to_num(mean * (1 - _GAMMA * fragmentation**_BETA))


def spice(
    candidates: Sequence[str], references: Sequence[Sequence[str]], timeout: float, jars: Sequence[str | Path]
) -> Statistic:
    if not jars or not all(Path(jar).is_file() for jar in jars):
        raise UnavailableError(
            "get Stanford CoreNLP 3.6.0, then name stanford-corenlp-3.6.0.jar and stanford-corenlp-3.6.0-models.jar "
            f"in spice_jars (given: {', '.join(map(str, jars)) or 'none'})"
        )
    class_path = os.pathsep.join(map(str, [_pycocoevalcap() / "spice" / "spice-1.0.jar", *jars]))
    job = [
        {"image_id": image, "test": candidate, "refs": list(texts)}
        for image, (candidate, texts) in enumerate(zip(candidates, references, strict=True))
    ]
    with tempfile.TemporaryDirectory() as folder:
        job_file, result_file = Path(folder, "job.json"), Path(folder, "result.json")
        job_file.write_text(json.dumps(job))
        scorer = ["edu.anu.spice.SpiceScorer", str(job_file), "-out", str(result_file), "-silent"]
        needs = "Java 8 to 13, both CoreNLP 3.6.0 jars and 8 GB of free memory"
        _run_java(["-Xmx8G", "-cp", class_path, *scorer], "", timeout, needs)
        try:
            scores = {row["image_id"]: row["scores"]["All"]["f"] for row in json.loads(result_file.read_bytes())}
            return Statistic.mean_of([float(scores[image]) for image in range(len(job))])
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise UnavailableError(f"Java left no score for some images ({error!r}); it needs {needs}") from None


def _pycocoevalcap() -> Path:
    package = importlib.util.find_spec("pycocoevalcap")
    if package is None or not package.submodule_search_locations:
        raise UnavailableError("pycocoevalcap is not installed; run `pip install 'rscap[meteor]'`")
    return Path(next(iter(package.submodule_search_locations)))


def _run_java(arguments: list[str], text: str, timeout: float, needs: str) -> str:
    command = ["java", "-Dfile.encoding=UTF-8", "-Duser.language=en", *arguments]
    try:
        result = subprocess.run(
            command, input=text, capture_output=True, encoding="utf-8", errors="replace", timeout=timeout
        )
    except subprocess.TimeoutExpired:
        raise UnavailableError(
            f"Java gave no answer in {timeout:g} s and was stopped; it needs {needs}, "
            "and on a slow machine a larger java_timeout"
        ) from None
    except OSError as error:
        raise UnavailableError(
            f"Java did not start ({error.strerror}); install it, for example with `apt install default-jre-headless`, "
            "and put `java` on PATH"
        ) from None
    if result.returncode:
        reason = " ".join((result.stderr or result.stdout).split())[:300]
        raise UnavailableError(f"Java ended with status {result.returncode} ({reason}); it needs {needs}")
    return result.stdout
