"""Reads what a process prints, in bounded memory."""

import os
import selectors
import subprocess
import time

MAX_OUTPUT_BYTES = 4 * 2**20
_CHUNK_BYTES = 2**20  # no pipe holds more, so one read empties it
_POLL_S = 0.05


def read_until_exit(process: subprocess.Popen[bytes], timeout_s: float, limit: int | None) -> tuple[bytes, bytes]:
    """Returns the process's stdout and stderr, or raises `subprocess.TimeoutExpired`.

    Whenever either grows past twice `limit`, its middle is cut out. This does not wait for the pipes to close, because
    a server that adb or ssh leaves running holds them open.
    """
    assert process.stdout and process.stderr
    stdout, stderr, deadline = bytearray(), bytearray(), time.monotonic() + timeout_s
    with selectors.DefaultSelector() as pipes:
        pipes.register(process.stdout, selectors.EVENT_READ, stdout)
        pipes.register(process.stderr, selectors.EVENT_READ, stderr)
        running = True
        while running and pipes.get_map():
            running = process.poll() is None
            if running and time.monotonic() > deadline:
                raise subprocess.TimeoutExpired(process.args, timeout_s)
            for pipe, _ in pipes.select(_POLL_S if running else 0):
                if not (chunk := os.read(pipe.fd, _CHUNK_BYTES)):
                    pipes.unregister(pipe.fileobj)
                pipe.data.extend(chunk)
                if limit and len(pipe.data) > 2 * limit:
                    del pipe.data[limit // 2 : -limit // 2]
    process.wait(max(0, deadline - time.monotonic()))
    return bytes(stdout), bytes(stderr)
