"""A server on loopback that answers as the Hugging Face hub does, and folders that look like saved models."""

import contextlib
import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

_REQUESTS = (
    r"/api/models/(?P<name>[^/]+/[^/]+)/(?P<kind>revision|tree)/(?P<revision>[^/]+)/?",
    r"/(?P<name>[^/]+/[^/]+)/(?P<kind>resolve)/(?P<revision>[^/]+)/(?P<file>.+)",
)
WEIGHTS = b"\0weights"


def model_files(architecture="BertForSequenceClassification", files=None, **config):
    """Returns the files of a model of transformers. In `files`, None removes one."""
    config = {"architectures": [architecture], "model_type": "bert", **config}
    chosen = {"config.json": config, "model.safetensors": WEIGHTS, "vocab.txt": b"a", **(files or {})}
    return {
        name: content if isinstance(content, bytes) else json.dumps(content).encode()
        for name, content in chosen.items()
        if content is not None
    }


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


class MockHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.revisions = {}  # by repository and then by branch or commit: the commit and its files
        self.gated = set()
        self.token = None  # it opens the gated repositories
        self.stated_sizes = {}  # by file name, in place of the real size
        self.failing_status = None
        self.downloads = []

    @property
    def url(self):
        return f"http://127.0.0.1:{self.server_port}"

    def publish(self, name, files):
        """Makes the files the newest commit of `main`, and returns that commit."""
        commit = hashlib.sha1(repr(sorted(files.items())).encode()).hexdigest()
        self.revisions.setdefault(name, {}).update(dict.fromkeys(("main", commit), (commit, files)))
        return commit


@contextlib.contextmanager
def mock_hub():
    with MockHub() as hub:
        thread = threading.Thread(target=hub.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield hub
        finally:
            hub.shutdown()
            thread.join()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        status, headers, body = self._answer(unquote(urlsplit(self.path).path))
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass

    def _answer(self, path):
        hub = self.server
        request = next(filter(None, (re.fullmatch(pattern, path) for pattern in _REQUESTS)), None)
        if hub.failing_status or request is None:
            return hub.failing_status or 404, {}, b""
        if request["name"] not in hub.revisions:
            return 401, {"X-Error-Code": "RepoNotFound"}, b""
        if request["revision"] not in hub.revisions[request["name"]]:
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        commit, files = hub.revisions[request["name"]][request["revision"]]
        if request["kind"] == "revision":
            return 200, {}, json.dumps({"id": request["name"], "sha": commit}).encode()
        if request["kind"] == "tree":
            sizes = {name: hub.stated_sizes.get(name, len(content)) for name, content in files.items()}
            entries = [{"type": "file", "path": name, "size": size, "oid": commit} for name, size in sizes.items()]
            return 200, {}, json.dumps(entries).encode()
        # Anyone may list a gated repository's files, and only its users may read them.
        if request["name"] in hub.gated and self.headers["Authorization"] != f"Bearer {hub.token}":
            return 401, {"X-Error-Code": "GatedRepo"}, b""
        if request["file"] not in files:
            return 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit}, b""
        content = files[request["file"]]
        if self.command == "GET":
            hub.downloads.append(request["file"])
        return 200, {"X-Repo-Commit": commit, "ETag": f'"{hashlib.sha1(content).hexdigest()}"'}, content
