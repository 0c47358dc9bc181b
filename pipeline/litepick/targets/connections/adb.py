"""Connects to an Android device through the user's own `adb`."""

import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from litepick.core.errors import TargetError
from litepick.targets.bench import LinkDropped, TargetAbsent
from litepick.targets.connections.base import COMMAND_S, TRANSFER_S, Connection, Finished, run_client

_READY = "device"
_NETWORK_SERIAL = re.compile(r"\S+:\d+")
_REMEDIES = {
    "unauthorized": "Unlock it, and accept the prompt to allow USB debugging.",
    "authorizing": "Unlock it, and accept the prompt to allow USB debugging.",
    "offline": "Plug its cable in again, or run `adb reconnect offline`.",
    "connecting": "Try again in a moment.",
    "no permissions": "Install Android's udev rules, and join the plugdev group.",
    "detached": "Run `adb attach`.",
}


class AdbConnection(Connection):
    def __init__(self, serial: str | None) -> None:
        self._serial = serial or os.environ.get("ANDROID_SERIAL", "")

    def connect(self) -> str:
        try:
            states = self._states()
            # From here on the serial is fixed, so that a phone plugged in later cannot stand in for this one.
            self._serial = self._serial or _only_serial(states)
            if states.get(self._serial) != _READY and _NETWORK_SERIAL.fullmatch(self._serial):
                self._adb("disconnect", self._serial)
                self._adb("connect", self._serial)
                states = self._states()
            _require_ready(self._serial, states)
            # A phone has one serial number, but one adb serial on its cable and another on Wi-Fi.
            return f"adb {self.shell('getprop ro.serialno; true') or self._serial}"
        except LinkDropped as error:
            raise TargetAbsent(f"adb cannot reach the phone: {error}. Plug its cable in again.") from error

    def push(self, source: Path, destination: str) -> None:
        self._transfer("push", str(source.resolve()), destination)

    def pull(self, source: str) -> bytes:
        # Before Android 7 the shell does not pass bytes through unchanged.
        with tempfile.TemporaryDirectory() as folder:
            self._transfer("pull", source, f"{folder}/file")
            return Path(folder, "file").read_bytes()

    def _client(self, words: Sequence[str]) -> list[str]:
        return [_find_adb(), "-s", self._serial, "shell", "exec " + shlex.join(words)]

    def _adb(self, *words: str, timeout_s: float = COMMAND_S) -> Finished:
        return run_client([_find_adb(), *words], timeout_s)

    def _states(self) -> dict[str, str]:
        answer = self._adb("devices")
        if answer.exit_code:
            raise TargetAbsent(f"`adb devices` failed: {answer.last_line}. Run it by hand to see more.")
        return dict(re.findall(r"^([^\t\n]+)\t(no permissions|\S+)", answer.text, re.MULTILINE))

    def _transfer(self, verb: str, source: str, destination: str) -> None:
        answer = self._adb("-s", self._serial, verb, source, destination, timeout_s=TRANSFER_S)
        # adb says "remote" when it passes on the phone's own complaint, such as a full disk.
        if answer.exit_code and (complaint := re.search(r"\bremote .*", answer.text)):
            raise TargetError(f"adb cannot {verb} a file: {complaint[0]}")
        if answer.exit_code:
            raise LinkDropped(f"The link failed: {answer.last_line}")


def _find_adb() -> str:
    sdks = filter(None, map(os.environ.get, ("ANDROID_HOME", "ANDROID_SDK_ROOT")))
    folders = [*os.get_exec_path(), *(f"{sdk}/platform-tools" for sdk in sdks)]
    program = shutil.which("adb", path=os.pathsep.join(folders))
    if program is None:
        raise TargetAbsent("There is no `adb` on the PATH or under ANDROID_HOME. Install Android's platform tools.")
    return program


def _only_serial(states: dict[str, str]) -> str:
    if not states:
        raise TargetAbsent("No phone is attached. Plug one in, with USB debugging on, until `adb devices` lists it.")
    if len(states) > 1:
        raise TargetError(f"Several devices are attached: {', '.join(states)}. Set `serial` to one of them.")
    return next(iter(states))


def _require_ready(serial: str, states: dict[str, str]) -> None:
    state = states.get(serial)
    if state is None:
        attached = f"adb lists {', '.join(states)}" if states else "adb lists no device"
        raise TargetAbsent(f"Phone {serial} is not attached; {attached}. Plug it in, or correct `serial`.")
    if state != _READY:
        raise TargetAbsent(f"Phone {serial} is in the state {state!r}. {_REMEDIES.get(state, 'Restart it.')}")
