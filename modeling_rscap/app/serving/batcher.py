"""One model for many requests: those that arrive while it is busy make up its next batch."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from ...models.handler import EndpointHandler, Reply

MAX_BATCH = 16


@dataclass(eq=False)
class _Job:
    pixels: Tensor
    parameters: dict[str, Any]
    reply: asyncio.Future[Reply]


class Batcher:
    """A lone request starts at once; nothing ever waits for a batch to fill."""

    def __init__(self, handler: EndpointHandler) -> None:
        self.handler = handler
        self.images = self.batches = 0
        self._waiting: list[_Job] = []
        self._thread = ThreadPoolExecutor(1, "model")
        self._worker: asyncio.Task[None] | None = None

    async def caption(self, pixels: Tensor, parameters: dict[str, Any]) -> Reply:
        job = _Job(pixels, parameters, asyncio.get_running_loop().create_future())
        self._waiting.append(job)
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return await asyncio.shield(job.reply)

    async def _work(self) -> None:
        while self._waiting:
            # The oldest request always goes, with those that have its parameters.
            batch = [job for job in self._waiting if job.parameters == self._waiting[0].parameters][:MAX_BATCH]
            self._waiting = [job for job in self._waiting if job not in batch]
            await self._answer(batch)

    async def _answer(self, batch: list[_Job]) -> None:
        work = self._thread.submit(self.handler.caption, [job.pixels for job in batch], **batch[0].parameters)
        try:
            replies = await asyncio.wrap_future(work)
        except Exception as error:
            if len(batch) == 1:
                batch[0].reply.set_exception(error)
            else:  # one request must not fail the others
                for job in batch:
                    await self._answer([job])
            return
        self.images, self.batches = self.images + len(batch), self.batches + 1
        for job, reply in zip(batch, replies, strict=True):
            job.reply.set_result(reply)
