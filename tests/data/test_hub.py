"""Hub datasets, through the real client and a stand-in for the Hub on loopback."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest

from modeling_rscap.data.export import export_corpus
from tests.data.helpers import identity, load, write_authors_layout

COMMIT = "1" * 40


@pytest.fixture
def repo(tmp_path, monkeypatch):
    """A folder that is served as the dataset `owner/tiles`."""
    folder = tmp_path / "repo"

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            route = unquote(urlsplit(self.path).path)
            files = {p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*") if p.is_file()}
            if route.startswith("/api/datasets/owner/tiles/tree"):
                entries = [
                    {"type": "file", "path": name, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
                    for name, data in files.items()
                ]
                body = json.dumps(entries).encode()
            elif route.startswith("/api/datasets/owner/tiles"):
                siblings = [{"rfilename": name} for name in files]
                body = json.dumps({"id": "owner/tiles", "sha": COMMIT, "siblings": siblings}).encode()
            else:
                body = files.get(route.partition(f"/resolve/{COMMIT}/")[2], b"")
            self.send_response(200 if body else 404)
            self.send_header("ETag", hashlib.sha1(body).hexdigest())
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        for name in [name for name in os.environ if name.startswith("HF_")]:
            monkeypatch.delenv(name)
        # The client reads its address once, on import, so only a new process is sure to use the stand-in.
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
        for switch in ("XET", "TELEMETRY", "IMPLICIT_TOKEN"):
            monkeypatch.setenv(f"HF_HUB_DISABLE_{switch}", "1")
        monkeypatch.chdir(tmp_path)
        yield folder
        server.shutdown()


def rscap_data(*arguments):
    return subprocess.run([sys.executable, "-m", "modeling_rscap", "data", *arguments], capture_output=True, text=True)


def test_a_parquet_dataset(repo, tmp_path):
    corpus = load(write_authors_layout(tmp_path / "tiles"))
    export_corpus(corpus, repo)
    assert rscap_data("export", "owner/tiles", "--output_dir", "copy").returncode == 0
    assert identity(load("copy")) == identity(corpus)


def test_one_folder_of_a_dataset_of_files(repo):
    write_authors_layout(repo / "north"), write_authors_layout(repo / "south")
    assert rscap_data("export", "owner/tiles", "--data_dir", "north", "--output_dir", "copy").returncode == 0
    assert identity(load("copy")) == ("owner/tiles", *identity(load(repo / "north"))[1:])


def test_an_unknown_dataset(repo):
    result = rscap_data("check", "owner/absent")
    assert result.returncode == 1
    assert "not a folder or file here, and could not be read from the Hub" in result.stderr
