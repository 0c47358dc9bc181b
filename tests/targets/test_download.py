import base64
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from litepick.core.errors import TargetError
from litepick.core.files import cache_folder
from litepick.records.measurement import Device
from litepick.targets.benchmark_model import download

PHONE = Device(platform="android", abi="arm64-v8a")
PROGRAM = b"\x7fELF" + bytes(60)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers["Authorization"]))
        status, body, length = self.server.answer
        self.send_response(status)
        self.send_header("Content-Length", length or len(body))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.answer = [], (200, PROGRAM, None)
        server.site = f"http://me:hunter%402@127.0.0.1:{server.server_port}/latest/"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_the_build_for_the_abi_is_fetched_once(server, capsys):
    for _ in range(2):
        assert download.official_binary(PHONE, server.site).read_bytes() == PROGRAM
    login = "Basic " + base64.b64encode(b"me:hunter@2").decode()
    assert server.requests == [("/latest/android_aarch64_benchmark_model", login)]
    assert "hunter" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("answer", "problem"),
    [
        ((404, b"", None), "404"),
        ((200, b"<html>Sign in</html>", None), "not a program"),
        ((200, PROGRAM, 90), "cut off"),
        ((200, PROGRAM * 2, None), "over the limit"),
    ],
)
def test_a_bad_download_is_explained_and_not_kept(server, monkeypatch, answer, problem):
    monkeypatch.setattr(download, "MAX_BYTES", 100)
    server.answer = answer
    with pytest.raises(TargetError, match=f"{problem}.*set `benchmark_model`") as raised:
        download.official_binary(PHONE, server.site)
    assert "hunter" not in str(raised.value)
    assert not cache_folder().exists()


def test_an_abi_with_no_official_build_asks_for_one(server):
    with pytest.raises(TargetError, match="no benchmark_model for android on x86_64"):
        download.official_binary(Device(platform="android", abi="x86_64"), server.site)
