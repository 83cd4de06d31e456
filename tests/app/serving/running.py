"""The real `rscap serve`, in a thread of the test's process."""

import queue
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from modeling_rscap.app.cli import main


@contextmanager
def serving(*flags):
    pytest.importorskip("gradio")
    import uvicorn

    started, run = queue.Queue(), uvicorn.Server.run

    def announce_and_run(server, sockets):
        started.put((server, *sockets[0].getsockname()))
        run(server, sockets)

    def serve():
        try:
            main(["serve", *map(str, flags), "--port", "0"])
        finally:
            started.put(None)

    thread = threading.Thread(target=serve, daemon=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(uvicorn.Server, "run", announce_and_run)
        thread.start()
        server, host, port = started.get(timeout=300)
    try:
        yield SimpleNamespace(host=host, port=port, url=f"http://{host}:{port}")
    finally:
        server.should_exit = True
        thread.join()
