"""Throughput of `rscap serve` for one client and for sixteen, and a soak with bad requests among the good.

    python benchmarks/serving.py [--model M] [--images FOLDER] [--seconds 60]

It starts its own server on loopback, prints JSON, and fails if any answer is wrong or memory grows.
"""

import argparse
import base64
import http.client
import io
import json
import os
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import psutil
from PIL import Image

from modeling_rscap.app.captioner import Captioner
from modeling_rscap.app.serving.api import MAX_BODY_BYTES
from modeling_rscap.data.synthetic import write_scenes
from modeling_rscap.imagery import find_images, read_rgb

CLIENTS, IMAGES, THROUGHPUT_SECONDS = 16, 32, 10
MOST_GROWTH_MB = 32  # after the first third or so of the soak, in which kernels are still being compiled


class Case(NamedTuple):
    body: bytes
    status: int
    caption: str | None = None


class Answer(NamedTuple):
    seconds: float
    status: int
    is_right: bool


def good_cases(captioner: Captioner, paths: Sequence[Path], **parameters: Any) -> list[Case]:
    """Each image with the caption that it gets alone, with no server. Parameters make the body JSON."""
    cases = []
    for path in paths:
        body = path.read_bytes()
        if parameters:
            body = json.dumps({"inputs": base64.b64encode(body).decode(), "parameters": parameters}).encode()
        cases.append(Case(body, 200, captioner.caption([read_rgb(path)], **parameters)[0].text))
    return cases


def bad_cases(image: bytes) -> list[Case]:
    huge = io.BytesIO()
    Image.new("1", (5000, 5000)).save(huge, "png")
    impossible = {"inputs": base64.b64encode(image).decode(), "parameters": {"num_beams": 1, "num_return_sequences": 2}}
    return [
        *(Case(body, 400) for body in (b"", image[: len(image) // 2], b'{"inputs": ', json.dumps(impossible).encode())),
        Case(bytes(MAX_BODY_BYTES // 2), 400),
        Case(bytes(MAX_BODY_BYTES + 1), 413),
        Case(huge.getvalue(), 413),
    ]


def client(port: int, cases: Sequence[Case], seed: int, goes_on: Callable[[int], bool]) -> list[Answer]:
    """Sends random cases, one after another, for as long as `goes_on(requests so far)`."""
    answers: list[Answer] = []
    chance = random.Random(seed)
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
        while goes_on(len(answers)):
            case, start = chance.choice(cases), time.perf_counter()
            connection.request("POST", "/", case.body)
            response = connection.getresponse()
            reply = json.load(response)
            fits = reply == [{"generated_text": case.caption}] if case.caption else "error" in reply
            answers.append(
                Answer(time.perf_counter() - start, response.status, response.status == case.status and fits)
            )
    return answers


def measure(server: psutil.Process, port: int, cases: Sequence[Case], clients: int, seconds: float) -> dict[str, Any]:
    start, memory, cpu_before = time.perf_counter(), [], sum(server.cpu_times()[:2])
    with ThreadPoolExecutor(clients) as pool:
        work = [
            pool.submit(client, port, cases, seed, lambda _: time.perf_counter() < start + seconds)
            for seed in range(clients)
        ]
        while wait(work, timeout=0.25).not_done:
            memory.append(server.memory_info().rss / 1e6)
    answers = [answer for each in work for answer in each.result()]
    times = [answer.seconds for answer in answers if answer.status == 200]
    sixth = len(memory) // 6
    return {
        "requests": len(answers),
        "refused": len(answers) - len(times),
        "wrong": sum(not answer.is_right for answer in answers),
        "captions_per_second": round(len(times) / (time.perf_counter() - start), 1),
        "server_cpu_ms_per_caption": round(1000 * (sum(server.cpu_times()[:2]) - cpu_before) / len(times), 1),
        "median_ms": round(1000 * statistics.median(times)),
        "memory_mb_by_sixth": [round(statistics.median(memory[n * sixth : (n + 1) * sixth])) for n in range(6)],
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", help="default: the bundled model")
    parser.add_argument("--images", type=Path, help="default: synthetic scenes")
    parser.add_argument("--seconds", type=float, default=60, help="the soak's length")
    arguments = parser.parse_args()

    captioner = Captioner.load(arguments.model)
    with TemporaryDirectory() as scratch:
        found = find_images([arguments.images or write_scenes(Path(scratch), IMAGES, size=256)])
        paths = random.Random(0).sample(found, min(IMAGES, len(found)))
        plain, greedy = good_cases(captioner, paths), good_cases(captioner, paths[:8], num_beams=1)
    command = [sys.executable, "-m", "modeling_rscap", "serve", "--port", "0"]
    with psutil.Popen(command + ["--model", arguments.model] * bool(arguments.model), stdout=subprocess.PIPE) as server:
        try:
            port = int(server.stdout.readline().rpartition(b":")[2])
            client(port, plain, 0, lambda sent: sent < 4)
            results = {
                "one client": measure(server, port, plain, 1, THROUGHPUT_SECONDS),
                "sixteen clients": measure(server, port, plain, CLIENTS, THROUGHPUT_SECONDS),
                "soak": measure(server, port, plain + greedy + bad_cases(plain[0].body), CLIENTS, arguments.seconds),
            }
        finally:
            server.terminate()
    machine = {"cores": os.cpu_count(), "load": os.getloadavg()[0], "threads": os.environ.get("OMP_NUM_THREADS")}
    print(json.dumps({**results, "distinct captions": len({case.caption for case in plain}), **machine}, indent=1))
    memory = results["soak"]["memory_mb_by_sixth"]
    return int(any(each["wrong"] for each in results.values()) or memory[-1] - memory[2] > MOST_GROWTH_MB)


if __name__ == "__main__":
    sys.exit(main())
