"""Connects to a Linux board or a Mac through the user's own `ssh`, config and keys."""

import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from litepick.core.errors import TargetError
from litepick.core.redact import redact
from litepick.targets.bench import LinkDropped, TargetAbsent
from litepick.targets.connections.base import COMMAND_S, TRANSFER_S, Connection, run_client

_SSH_ITSELF_FAILED = 255
_OPTIONS = (
    "BatchMode=yes",  # nobody is there to answer a prompt
    "StrictHostKeyChecking=yes",
    "ConnectTimeout=15",
    "ServerAliveInterval=5",
    "ServerAliveCountMax=6",
    "ClearAllForwardings=yes",
    "RemoteCommand=none",
)
_REMEDIES = {
    "IDENTIFICATION HAS CHANGED": "Its host key has changed. Find out why before you remove the old one.",
    "Host key verification failed": "Log in to it once by hand, and check its key.",
    "Permission denied": "litepick cannot type a password: set up a key, or add yours to ssh-agent.",
    "Could not resolve": "Check `host`, and your ssh config.",
    "config": "Check `ssh_config`, and what is in it.",
}


class SshConnection(Connection):
    def __init__(self, host: str, config: str | None = None) -> None:
        self._host = host
        self._config = ["-F", str(Path(config).expanduser())] if config else []

    def connect(self) -> str:
        if shutil.which("ssh") is None:
            raise TargetAbsent("There is no `ssh` on the PATH. Install OpenSSH's client.")
        name = redact(self._host)
        try:
            answer = run_client(self._client(["true"]), COMMAND_S)
            if answer.exit_code:
                remedy = next(
                    (remedy for sign, remedy in _REMEDIES.items() if sign in answer.text),
                    "Check that it is switched on, and that ssh is enabled there.",
                )
                raise TargetAbsent(f"Cannot log in to {name}: {answer.last_line.rstrip('.')}. {remedy}")
            # The name comes from the machine itself, because projects may know it by different host names.
            return "ssh " + " ".join(self.shell("uname -n; cat /etc/machine-id 2>/dev/null; true").split())
        except LinkDropped as error:
            raise TargetAbsent(f"Cannot reach {name}: {error}. Check the network.") from error

    def push(self, source: Path, destination: str) -> None:
        with source.open("rb") as file:
            answer = run_client(self._client(["sh", "-c", 'cat >"$0"', destination]), TRANSFER_S, file)
        if answer.exit_code == _SSH_ITSELF_FAILED:
            raise LinkDropped(f"The link failed: {answer.last_line}")
        if answer.exit_code:
            raise TargetError(f"Cannot copy a file to the target: {answer.last_line}")

    def _client(self, words: Sequence[str]) -> list[str]:
        options = (f"-o{option}" for option in _OPTIONS)
        return ["ssh", *self._config, "-T", *options, "--", self._host, "exec " + shlex.join(words)]
