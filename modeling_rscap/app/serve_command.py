"""`rscap serve`: a page to drop images on, and the Hub's image-to-text API."""

import argparse
import logging
import socket
from importlib.util import find_spec
from pathlib import Path

lazy import uvicorn

from ..errors import InputError
from ..imagery import parse_bands
from .captioner import MODEL_HELP, Captioner
lazy from .serving.api import create_app
lazy from .serving.page import add_page

logger = logging.getLogger(__name__)

SHUTDOWN_SECONDS = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", help=MODEL_HELP)
    add("--host", default="127.0.0.1", help="the address to listen on (default: 127.0.0.1, this machine only)")
    add("--port", type=int, default=7860, help="0 takes any free port (default: 7860)")
    add("--device", help="such as cpu or cuda (default: the best there is)")
    add("--bands", metavar="R,G,B", help="for every image sent, such as 3,2,1 (default: its colour tags)")


def run(arguments: argparse.Namespace) -> int:
    if not all(map(find_spec, ("fastapi", "gradio", "uvicorn"))):
        raise InputError("serving needs more libraries: pip install 'rscap[serve]'")
    bands = parse_bands(arguments.bands) if arguments.bands else None
    host, is_ipv6 = arguments.host, ":" in arguments.host
    try:
        listener = socket.create_server((host, arguments.port), family=socket.AF_INET6 if is_ipv6 else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot listen on {host}:{arguments.port}; try another --port or --host. {error}") from error

    with listener:
        # Else the second part of each reply waits for the client to acknowledge the first.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        app = create_app(Captioner.load(arguments.model, arguments.device), bands)
        add_page(app, Path(arguments.model).resolve().name if arguments.model else "the bundled model")
        address, port = listener.getsockname()[:2]
        if address not in ("127.0.0.1", "::1"):
            logger.warning("There is no login: anyone who can reach this address can use the model.")
        print(f"http://{f'[{host}]' if is_ipv6 else host}:{port}", flush=True)
        config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=SHUTDOWN_SECONDS)
        uvicorn.Server(config).run([listener])
    return 0
