import io

import pytest
from PIL import Image

from modeling_rscap.loading import load_model
from modeling_rscap.models.handler import EndpointHandler


@pytest.fixture(scope="module")
def handler(trained_sfrc):
    return EndpointHandler(loaded=load_model(trained_sfrc))


def saved(size, kind="png"):
    file = io.BytesIO()
    Image.new("1", size).save(file, kind)
    return file.getvalue()


def test_parameters_reach_the_search(handler):
    reply = handler({"inputs": saved((9, 9)), "parameters": {"max_new_tokens": 1, "num_return_sequences": 2}})
    assert [len(row["generated_text"].split()) for row in reply] == [1, 1]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (None, "Send one image"),
        (["a", "b"], "Send one image"),
        ("tiles/one.png", "never opened"),
        (saved((9, 9), "bmp"), "not a readable"),
        (saved((99, 99))[:45], "not a readable"),
        (saved((5000, 5000)), "over the limit"),
    ],
    ids=["nothing", "list", "path", "other format", "cut", "huge"],
)
def test_an_endpoint_refuses_what_is_not_one_small_image(handler, inputs, message):
    with pytest.raises(ValueError, match=message):
        handler({"inputs": inputs})
