"""Takes the place of PyTorch's Python, and has save_architectures.py run litepick's child program in a fork.

python forked_python.py SOCKET -u PROGRAM PACKAGE DESCRIPTOR
"""

import json
import socket
import sys

address, _, *arguments, pipe = sys.argv[1:]
with socket.socket(socket.AF_UNIX) as connection:
    connection.connect(address)
    socket.send_fds(connection, [json.dumps(arguments).encode()], [sys.stderr.fileno(), int(pipe)])
    connection.recv(1)  # returns when the fork ends
