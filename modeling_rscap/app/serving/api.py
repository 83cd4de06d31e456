"""The HTTP routes: the Hub's image-to-text protocol, the same with a picture for the page, and health."""

import asyncio
import base64
import io
import json
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from PIL import Image
from starlette.requests import ClientDisconnect
from torch import Tensor

from ...imagery import open_scene
from ...models.handler import EndpointHandler, TooLargeError, parse_request, require_few_pixels
from ..captioner import Captioner
from .batcher import Batcher

MAX_BODY_BYTES = 16 * 2**20
MAX_REQUESTS = 64  # being received, waiting or being captioned
BODY_SECONDS = 60.0  # a client that stalls must not keep its place for ever
DECODING_THREADS = 2  # which bounds the memory that decoded images take
PICTURE_PIXELS = 512


class Service:
    def __init__(self, captioner: Captioner, bands: tuple[int, ...] | None) -> None:
        self.handler = EndpointHandler(loaded=(captioner.model, captioner.processor))
        self.batcher, self.bands = Batcher(self.handler), bands
        self.requests = 0
        self._decoding = ThreadPoolExecutor(DECODING_THREADS, "decode")

    async def health(self) -> dict[str, Any]:
        counts = {"requests": self.requests, "images": self.batcher.images, "batches": self.batcher.batches}
        return {"status": "ok", **counts}

    async def caption(self, request: Request) -> JSONResponse:
        return await self._respond(request, with_picture=False)

    async def explain(self, request: Request) -> JSONResponse:
        """For the page, since a browser cannot show a TIFF: the captions, and the image as the model saw it."""
        return await self._respond(request, with_picture=True)

    async def _respond(self, request: Request, with_picture: bool) -> JSONResponse:
        if self.requests >= MAX_REQUESTS:
            return _error(
                503, f"The queue is at its limit of {MAX_REQUESTS} requests. Try again.", {"Retry-After": "1"}
            )
        self.requests += 1
        try:
            work = self._decoding.submit(
                self._decode, await _read_body(request), {**request.query_params}, with_picture
            )
            pixels, parameters, picture = await asyncio.wrap_future(work)
            reply = await self.batcher.caption(pixels, parameters)
            return JSONResponse({"captions": reply, "picture": picture} if with_picture else reply)
        except (TimeoutError, ClientDisconnect):
            return _error(408, f"The body did not arrive within {BODY_SECONDS:g} seconds.")
        except ValueError as error:
            # Its frames hold the body, and are in a cycle with the future that holds it: only a rare full
            # collection would free them.
            error.__traceback__ = error.__context__ = error.__cause__ = None
            return _error(413 if isinstance(error, TooLargeError) else 400, str(error))
        finally:
            self.requests -= 1

    def _decode(self, body: bytes, query: dict[str, str], with_picture: bool) -> tuple[Tensor, dict[str, Any], str]:
        # The content type is no guide: the Hub's client sends bytes with none, and curl calls everything a form.
        data = _json(body, "The body") if body[:64].lstrip().startswith(b"{") else {"inputs": body}
        source, parameters = parse_request(data)
        in_query = {name: _json(value, f"The parameter {name!r:.50}") for name, value in query.items()}
        parameters = parse_request({"inputs": source, "parameters": in_query}).parameters | parameters

        trained = self.handler.processor.image_processor
        with open_scene(source, self.bands, trained.value_range, trained_bands=trained.bands) as scene:  # type: ignore[arg-type]
            require_few_pixels(scene.width, scene.height)
            rgb = scene.to_rgb(scene.read(scene.whole))
        return self.handler.pixel_values(rgb), parameters, _picture(rgb) if with_picture else ""


def create_app(captioner: Captioner, bands: tuple[int, ...] | None = None) -> FastAPI:
    service = Service(captioner, bands)
    # FastAPI's own documentation pages load scripts from another site.
    app = FastAPI(openapi_url=None)
    app.get("/health")(service.health)
    app.post("/")(service.caption)
    app.post("/explain")(service.explain)
    return app


async def _read_body(request: Request) -> bytes:
    def require_within_limit(size: int) -> None:
        if size > MAX_BODY_BYTES:
            raise TooLargeError(f"The body is over the limit of {MAX_BODY_BYTES:,} bytes. Send a smaller image.")

    require_within_limit(int(request.headers.get("content-length", 0)))
    body = io.BytesIO()
    async with asyncio.timeout(BODY_SECONDS):
        async for chunk in request.stream():
            require_within_limit(body.tell() + len(chunk))
            body.write(chunk)
    return body.getvalue()


def _json(text: str | bytes, what: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{what} is not valid JSON: {error}") from None


def _picture(rgb: np.ndarray) -> str:
    file = io.BytesIO()
    Image.fromarray(rgb).resize((PICTURE_PIXELS, PICTURE_PIXELS)).save(file, "jpeg", quality=90)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"


def _error(status: int, message: str, headers: dict[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"error": message}, status, headers)
