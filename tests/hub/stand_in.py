"""The part of the Hub's HTTP API that pushing and loading use, on loopback, with faults on request."""

import base64
import hashlib
import json
import os
import re
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest
from huggingface_hub import HfApi, constants, get_session

from modeling_rscap.hub import push

TOKEN, READ_TOKEN, USER = "hf_made_up_for_writing", "hf_made_up_for_reading", "you"
REPO = r"([^/]+/[^/]+)"


@dataclass
class Repo:
    private: bool
    files: dict = field(default_factory=dict)
    commits: list = field(default_factory=list)  # (message, files)

    @property
    def sha(self):
        return f"{len(self.commits):040x}"


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Routes)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos, self.large_files = {}, {}
        self.faults = {}  # route -> what its next requests get: a status, "drop", or None for no fault

    def environment(self, home):
        """For another process. It gets none of this one's Hub settings."""
        kept = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        return kept | {"HF_ENDPOINT": self.url, "HF_TOKEN": TOKEN, "HF_HUB_DISABLE_XET": "1", "HF_HOME": str(home)}


class Routes(BaseHTTPRequestHandler):
    ROUTES = (
        ("whoami", "/api/whoami-v2"),
        ("create", "/api/repos/create"),
        ("validate", "/api/validate-yaml"),
        ("may_write", f"/api/models/{REPO}/auth-check/write"),
        ("preupload", f"/api/models/{REPO}/preupload/main"),
        ("batch", rf"/{REPO}\.git/info/lfs/objects/batch"),
        ("store", "/store/[0-9a-f]+"),
        ("commit", f"/api/models/{REPO}/commit/main"),
        ("info", rf"/api/models/{REPO}(?:/revision/\w+)?"),
        ("tree", rf"/api/models/{REPO}/tree/\w+"),
        ("resolve", rf"/{REPO}/resolve/\w+/(.+)"),
    )

    def handle_request(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = unquote(urlsplit(self.path).path)
        found = [(route, match) for route, pattern in self.ROUTES if (match := re.fullmatch(pattern, path))]
        if not found:
            return self.reply({}, 404, {"X-Error-Code": "EntryNotFound"})
        route, match = found[0]
        fault = self.server.faults[route].pop(0) if self.server.faults.get(route) else None
        if fault:
            return None if fault == "drop" else self.reply({"error": "a fault"}, fault)
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        if route != "store" and token not in (TOKEN, READ_TOKEN):
            return self.reply({"error": "Invalid credentials"}, 401)
        if route in ("create", "may_write", "preupload", "commit") and token != TOKEN:
            return self.reply({"error": "This token can only read"}, 403)
        if match.groups() and match[1] not in self.server.repos:
            return self.reply({}, 404, {"X-Error-Code": "RepoNotFound"})
        self.repo = self.server.repos[match[1]] if match.groups() else None
        return getattr(self, route)(*match.groups())

    do_GET = do_HEAD = do_POST = do_PUT = handle_request

    def reply(self, content, status=200, headers=None):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_):
        pass

    def whoami(self):
        self.reply({"name": USER})

    def create(self):
        asked = json.loads(self.body)
        name = f"{asked['organization']}/{asked['name']}"
        if asked["organization"] != USER:
            return self.reply({"error": "No rights under this namespace"}, 403)
        status = 409 if name in self.server.repos else 200
        self.server.repos.setdefault(name, Repo(private=asked.get("visibility") == "private"))
        self.reply({"url": f"{self.server.url}/{name}"}, status)

    def validate(self, *_):
        self.reply({})

    may_write = validate

    def preupload(self, _):
        paths = [file["path"] for file in json.loads(self.body)["files"]]
        modes = {path: "lfs" if path.endswith(".safetensors") else "regular" for path in paths}
        self.reply({"files": [{"path": path, "uploadMode": modes[path], "shouldIgnore": False} for path in paths]})

    def batch(self, _):
        objects = json.loads(self.body)["objects"]
        for each in objects:
            each["actions"] = {"upload": {"href": f"{self.server.url}/store/{each['oid']}"}}
        self.reply({"objects": objects})

    def store(self):
        self.server.large_files[hashlib.sha256(self.body).hexdigest()] = self.body
        self.reply({})

    def commit(self, name):
        header, *changes = map(json.loads, self.body.splitlines())
        for change in changes:
            file = change["value"]
            if change["key"] == "deletedFile":
                del self.repo.files[file["path"]]
            elif change["key"] == "lfsFile":
                self.repo.files[file["path"]] = self.server.large_files[file["oid"]]
            else:
                self.repo.files[file["path"]] = base64.b64decode(file["content"])
        self.repo.commits.append((header["value"]["summary"], dict(self.repo.files)))
        self.reply({"commitUrl": f"{self.server.url}/{name}/commit/{self.repo.sha}", "commitOid": self.repo.sha})

    def info(self, name):
        siblings = [{"rfilename": path} for path in self.repo.files]
        self.reply({"id": name, "sha": self.repo.sha, "private": self.repo.private, "siblings": siblings})

    def tree(self, _):
        files = self.repo.files.items()
        self.reply([{"type": "file", "path": p, "size": len(c), "oid": hashlib.sha1(c).hexdigest()} for p, c in files])

    def resolve(self, _, path):
        headers = {"X-Repo-Commit": self.repo.sha}
        if path not in self.repo.files:
            return self.reply({}, 404, headers | {"X-Error-Code": "EntryNotFound"})
        content = self.repo.files[path]
        self.reply(content, 200, headers | {"ETag": f'"{hashlib.sha1(content).hexdigest()}"'})


@contextmanager
def stand_in_hub():
    """While it runs, the real client in this process talks to it, and can reach nothing else."""
    with Hub() as hub, pytest.MonkeyPatch.context() as patch:

        def refuse_other_hosts(request):
            assert request.url.host == "127.0.0.1", request.url

        patch.setenv("HF_TOKEN", TOKEN)
        patch.setattr(push, "HfApi", partial(HfApi, endpoint=hub.url))
        for name, value in {"ENDPOINT": hub.url, "HF_HUB_DISABLE_XET": True, "HF_HUB_OFFLINE": False}.items():
            patch.setattr(constants, name, value)
        hooks = get_session().event_hooks
        patch.setitem(hooks, "request", [refuse_other_hosts, *hooks["request"]])
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield hub
        finally:
            hub.shutdown()
