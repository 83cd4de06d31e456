"""The HTTP routes: the Hub's image-to-text protocol, the same with a picture for the page, and health."""

import asyncio
import base64
import io
import json
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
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
        return await self._respond(request, for_page=False)

    async def explain(self, request: Request) -> JSONResponse:
        """For the page, since a browser cannot show a TIFF: the captions, and the image as the model saw it."""
        return await self._respond(request, for_page=True)

    async def _respond(self, request: Request, for_page: bool) -> JSONResponse:
        if self.requests >= MAX_REQUESTS:
            await _let_finish(request, request.stream())
            return _error(
                503, f"The queue is at its limit of {MAX_REQUESTS} requests. Try again.", {"Retry-After": "1"}
            )
        self.requests += 1
        try:
            work = self._decoding.submit(self._decode, await _read_body(request), {**request.query_params}, for_page)
            pixels, parameters, picture = await asyncio.wrap_future(work)
            reply = await self.batcher.caption(pixels, parameters)
            return JSONResponse({"captions": reply, "picture": picture} if for_page else reply)
        except TimeoutError, ClientDisconnect:
            return _error(408, f"The body did not arrive within {BODY_SECONDS:g} seconds.")
        except ValueError as error:
            # Its frames hold the body, and are in a cycle with the future that holds it: only a rare full
            # collection would free them.
            error.__traceback__ = error.__context__ = error.__cause__ = None
            return _error(413 if isinstance(error, TooLargeError) else 400, str(error))
        finally:
            self.requests -= 1

    def _decode(self, body: bytes, query: dict[str, str], for_page: bool) -> tuple[Tensor, dict[str, Any], str]:
        # The content type is no guide: the Hub's client sends bytes with none, and curl calls everything a form.
        is_json = not for_page and body[:64].lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{")
        source, parameters = parse_request(_json(body, "The body") if is_json else {"inputs": body})
        in_query = {name: _json(value, f"The parameter {name!r:.50}") for name, value in query.items()}
        parameters = parse_request({"inputs": source, "parameters": in_query}).parameters | parameters

        trained = self.handler.processor.image_processor
        with open_scene(source, self.bands, trained.value_range, trained_bands=trained.bands) as scene:  # type: ignore[arg-type]
            require_few_pixels(scene.width, scene.height)
            rgb = scene.to_rgb(scene.read(scene.whole))
        return self.handler.pixel_values(rgb), parameters, _picture(rgb) if for_page else ""


def create_app(captioner: Captioner, bands: tuple[int, ...] | None = None) -> FastAPI:
    service = Service(captioner, bands)
    # FastAPI's own documentation pages load scripts from another site.
    app = FastAPI(openapi_url=None)
    app.get("/health")(service.health)
    app.post("/")(service.caption)
    app.post("/explain")(service.explain)
    return app


async def _read_body(request: Request) -> bytes:
    chunks, body = request.stream(), io.BytesIO()
    if int(request.headers.get("content-length", 0)) <= MAX_BODY_BYTES:
        async with asyncio.timeout(BODY_SECONDS):
            while body.tell() <= MAX_BODY_BYTES:
                if not body.write(await anext(chunks, b"")):
                    return body.getvalue()
    await _let_finish(request, chunks)
    raise TooLargeError(f"The body is over the limit of {MAX_BODY_BYTES:,} bytes. Send a smaller image.")


async def _let_finish(request: Request, chunks: AsyncIterator[bytes]) -> None:
    """If the connection is to close after a refusal, a client that is still sending would see only a reset."""
    if request.headers.get("connection", "").lower() == "close":
        with suppress(TimeoutError, ClientDisconnect):
            async with asyncio.timeout(BODY_SECONDS):
                async for _ in chunks:
                    pass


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
