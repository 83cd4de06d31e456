import asyncio
import base64
import http.client
import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from types import SimpleNamespace
from urllib.error import HTTPError
from urllib.request import urlopen

import numpy as np
import pytest
from huggingface_hub import InferenceClient
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

pytest.importorskip("fastapi")

from benchmarks.serving import bad_cases, client, good_cases
from modeling_rscap.app.cli import main
from modeling_rscap.app.serving import api
from modeling_rscap.app.serving.batcher import Batcher
from modeling_rscap.imagery import read_rgb
from modeling_rscap.models.handler import PARAMETERS


@pytest.fixture(scope="module")
def send(server):
    def send(body=None, path="/", method="POST"):
        with closing(http.client.HTTPConnection(server.host, server.port, timeout=60)) as connection:
            connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body)
            response = connection.getresponse()
            return response.status, json.load(response)

    return send


def encoded(path):
    return base64.b64encode(path.read_bytes()).decode()


def test_the_hubs_client_works_with_a_path_and_with_bytes(server, captioner, tiles):
    assert server.host == "127.0.0.1"
    hub_client = InferenceClient(model=server.url, token="hf_made_up")
    for path in tiles[:3]:
        expected = captioner.caption([read_rgb(path)])[0].text
        for image in (str(path), path.read_bytes()):
            assert hub_client.image_to_text(image).generated_text == expected


def test_parameters_and_details_match_the_model(send, captioner, tiles):
    search = {"num_beams": 4, "num_return_sequences": 3}
    expected = captioner.caption([read_rgb(tiles[0])], output_attentions=True, **search)
    wrapped = base64.encodebytes(tiles[0].read_bytes()).decode()
    for status, reply in (
        send({"inputs": encoded(tiles[0]), "parameters": {**search, "details": True}}),
        send(
            {"inputs": f"data:image/png;base64,{wrapped}", "parameters": {"generate_kwargs": search, "details": True}}
        ),
        send(tiles[0].read_bytes(), "/?num_beams=4&num_return_sequences=3&details=true"),
    ):
        assert status == 200
        for row, caption in zip(reply, expected, strict=True):
            assert (row["generated_text"], row["score"]) == (caption.text, pytest.approx(caption.score, abs=1e-4))
            np.testing.assert_allclose(
                np.reshape(row["attention"], caption.attention.shape), caption.attention, atol=1e-4
            )


def test_a_16_bit_image_is_scaled_and_not_clipped(send, captioner, tiles, tmp_path):
    Image.fromarray(np.array(Image.open(tiles[0]).convert("L")).astype(np.uint16) * 8).save(tmp_path / "deep.tif")
    expected = captioner.caption([read_rgb(tmp_path / "deep.tif")])[0]
    _, (row,) = send((tmp_path / "deep.tif").read_bytes(), "/?details=true")
    assert (row["generated_text"], row["score"]) == (expected.text, pytest.approx(expected.score, abs=1e-4))


def test_paths_urls_and_vrts_are_never_opened(send, tiles):
    with socket.create_server(("127.0.0.1", 0)) as bait:
        url = f"http://127.0.0.1:{bait.getsockname()[1]}/tile.png"
        for target in (str(tiles[0]), tiles[0].as_uri(), url):
            vrt = (
                '<VRTDataset rasterXSize="64" rasterYSize="64"><VRTRasterBand dataType="Byte" band="1"><SimpleSource>'
                f"<SourceFilename>{target}</SourceFilename></SimpleSource></VRTRasterBand></VRTDataset>"
            )
            file = {"path": target, "meta": {"_type": "gradio.FileData"}}
            for body in (target, vrt, {"inputs": target}, {"inputs": file}):
                assert send(body)[0] == 400
            assert send({"data": [file], "fn_index": 0}, "/gradio_api/queue/join")[0] == 404
            for route in ("file", "proxy"):
                assert send(None, f"/gradio_api/{route}={target}", "GET")[0] == 404
        assert send(tiles[0].read_bytes(), "/gradio_api/upload")[0] == 404
        bait.setblocking(False)
        with pytest.raises(BlockingIOError):
            bait.accept()


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("num_beams=11", "from 1 to 10"),
        ("num_beams=true", "whole number"),
        ("max_new_tokens=257", "from 1 to 256"),
        ("length_penalty=NaN", "from -10 to 10"),
        ("num_beams=two", "not valid JSON"),
        ("max_length=100000", "no parameter 'max_length'"),
        ("num_beams=2&num_return_sequences=3", "cannot exceed"),
    ],
)
def test_parameters_past_a_limit_are_named(send, tiles, query, message):
    status, reply = send(tiles[0].read_bytes(), f"/?{query}")
    assert status == 400 and message in reply["error"]


@settings(max_examples=60)
@given(data=st.data())
def test_no_parameters_or_damage_make_a_server_error(send, tiles, data):
    values = st.none() | st.booleans() | st.integers(-1, 12) | st.floats(0, 2) | st.floats() | st.text(max_size=2)
    parameters = data.draw(st.dictionaries(st.sampled_from([*PARAMETERS, "generate_kwargs"]), values, max_size=3))
    image = bytearray(tiles[0].read_bytes())
    for place in data.draw(st.lists(st.integers(0, 80), max_size=1)):
        image[place] ^= 0x55
    assert send({"inputs": base64.b64encode(image).decode(), "parameters": parameters})[0] in (200, 400, 413)


def test_a_large_body_gets_413_however_it_is_sent(server, send):
    status, reply = send(iter([bytes(2**20)] * 17))  # in chunks, with no length
    assert status == 413 and "16,777,216 bytes" in reply["error"]
    with pytest.raises(HTTPError, match="413"):  # by a client that closes its connection after one request
        urlopen(server.url, bytes(2 * api.MAX_BODY_BYTES))


def test_a_full_queue_gets_503_and_stalled_clients_lose_their_place(server, send, tiles, monkeypatch):
    def stall():
        connection = http.client.HTTPConnection(server.host, server.port, timeout=60)
        connection.request("POST", "/", b"x", {"Content-Length": "2"})
        return closing(connection)

    def wait_for(requests):
        deadline = time.monotonic() + 60
        while send(None, "/health", "GET")[1]["requests"] != requests:
            assert time.monotonic() < deadline

    with ExitStack() as stalled:
        for _ in range(api.MAX_REQUESTS):
            stalled.enter_context(stall())
        wait_for(api.MAX_REQUESTS)
        status, reply = send(tiles[0].read_bytes())
        assert status == 503 and "limit of 64" in reply["error"]
    wait_for(0)
    assert send(tiles[0].read_bytes())[0] == 200
    monkeypatch.setattr(api, "BODY_SECONDS", 0.05)
    with stall() as connection:
        assert connection.getresponse().status == 408


def test_sixteen_clients_each_get_their_own_answer(server, send, captioner, tiles):
    good = good_cases(captioner, tiles) + good_cases(captioner, tiles[:4], max_new_tokens=2)
    assert len({case.caption for case in good}) > 4
    cases = good + bad_cases(good[0].body)
    before = send(None, "/health", "GET")[1]
    with ThreadPoolExecutor(16) as pool:
        runs = pool.map(lambda seed: client(server.port, cases, seed, lambda sent: sent < 8), range(16))
    answers = [answer for run in runs for answer in run]
    assert all(answer.is_right for answer in answers) and {answer.status for answer in answers} == {200, 400, 413}
    after = send(None, "/health", "GET")[1]
    assert after["batches"] - before["batches"] < after["images"] - before["images"]
    assert (after["status"], after["requests"]) == ("ok", 0)


def test_one_failure_in_a_batch_spares_the_rest():
    async def ask():
        batcher = Batcher(SimpleNamespace(caption=lambda numbers: [6 // number for number in numbers]))
        return await asyncio.gather(*(batcher.caption(number, {}) for number in (1, 0, 3)), return_exceptions=True)

    first, failed, last = asyncio.run(ask())
    assert (first, type(failed), last) == (6, ZeroDivisionError, 2)


def test_a_port_in_use_is_one_message(server, capsys):
    assert main(["serve", "--port", str(server.port)]) == 1
    assert "try another --port" in capsys.readouterr().err
