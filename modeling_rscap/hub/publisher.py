"""The callback that pushes each new best model while training goes on."""

import logging
import threading
from collections import deque
from pathlib import Path
from tempfile import TemporaryDirectory

from ..models.captioner import CaptionerModel
from ..models.processing import CaptionProcessor
from .card import CardDetails
from .export import write_repository
from .push import Repository

logger = logging.getLogger(__name__)

# Each waits as a copy on disk. If the network is slower than training, the oldest is passed over.
MAX_WAITING = 2


class Publisher:
    """Call it with a model: that is copied at once and sent in the background. No failure reaches the caller."""

    def __init__(self, repository: Repository) -> None:
        self.repository = repository
        self._waiting: deque[tuple[TemporaryDirectory[str], str]] = deque()
        self._changed = threading.Condition()
        self._closed = False
        self._newest: TemporaryDirectory[str] | None = None
        self._sent: TemporaryDirectory[str] | None = None
        # A daemon, so that an upload that hangs cannot keep an interrupted run from ending.
        self._thread = threading.Thread(target=self._send_all, daemon=True)
        self._thread.start()

    def __call__(self, model: CaptionerModel, processor: CaptionProcessor, message: str) -> None:
        self._newest = None
        try:
            copy = TemporaryDirectory(prefix="rscap-push-")
            write_repository(Path(copy.name), model, processor, CardDetails(self.repository.name))
        except Exception as error:
            logger.warning(f"not pushed ({message}): cannot write a temporary copy: {error}")
            return
        with self._changed:
            if len(self._waiting) == MAX_WAITING:
                self._waiting.popleft()[0].cleanup()
            self._newest = copy
            self._waiting.append((copy, message))
            self._changed.notify()

    def close(self) -> bool:
        """Waits for the uploads, and tells whether the last model that it was given is on the Hub."""
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join()
        return self._newest is not None and self._newest is self._sent

    def _send_all(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._closed)
                if not self._waiting:
                    return
                copy, message = self._waiting.popleft()
            try:
                with copy as folder:
                    self.repository.upload(Path(folder), message)
                self._sent = copy
            except Exception as error:
                logger.warning(f"not pushed ({message}): {error}")
