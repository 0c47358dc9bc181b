"""What every connection must do. A subclass supplies `connection`, and `folder`: an empty one on its machine."""

import multiprocessing
import secrets
import time

import psutil
import pytest

from litepick.core.errors import TargetError
from litepick.targets.connections.base import TimedOut
from litepick.targets.connections.store import Store
from tests.support.jobs import AWKWARD


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def running(*words):
    """The live processes whose arguments include all of `words`. Every target in these tests is on this machine."""
    processes = psutil.process_iter(["cmdline"])
    return [process for process in processes if process.info["cmdline"] and set(words) <= set(process.info["cmdline"])]


def unique_duration():
    return str(10**6 + secrets.randbelow(10**6))


class ConnectionSuite:
    def test_streams_and_exit_code_are_the_programs_own(self, connection):
        finished = connection.run(["sh", "-c", "echo cold; echo hot >&2; exit 255"])
        assert (finished.exit_code, finished.stdout, finished.stderr) == (255, b"cold\n", b"hot\n")

    def test_a_crash_has_its_signal(self, connection):
        assert connection.run(["sh", "-c", "kill -ABRT $$"]).exit_code == 134

    def test_arguments_stay_text(self, connection):
        words = [AWKWARD, "", "*", "two\nlines", "\\n", "-x", "$HOME"]
        assert connection.run(["printf", "<%s>", *words]).stdout.decode() == "".join(f"<{word}>" for word in words)

    def test_bytes_travel_unchanged_under_any_name(self, connection, folder, tmp_path):
        data = bytes(range(256)) * 1000 + b"\r\n"
        (tmp_path / AWKWARD).write_bytes(data)
        connection.push(tmp_path / AWKWARD, f"{folder}/{AWKWARD}")
        assert connection.pull(f"{folder}/{AWKWARD}") == data
        assert connection.shell('ls "$1"', folder) == AWKWARD

    def test_a_missing_file_is_not_a_dropped_link(self, connection, folder):
        with pytest.raises(TargetError) as raised:
            connection.pull(f"{folder}/absent")
        assert raised.type is TargetError

    def test_the_time_limit_kills_the_program_and_its_children(self, connection):
        duration = unique_duration()
        with pytest.raises(TimedOut):
            connection.run(["sh", "-c", f"trap '' TERM HUP; sleep {duration} & sleep {duration}"], 1)
        wait_until(lambda: not running("sleep", duration))

    def test_the_program_does_not_outlive_a_killed_litepick(self, connection):
        duration = unique_duration()
        litepick = multiprocessing.get_context("spawn").Process(target=connection.run, args=[["sleep", duration], 600])
        litepick.start()
        wait_until(lambda: any(process.info["cmdline"][0] == "sleep" for process in running(duration)))
        litepick.kill()
        litepick.join()
        wait_until(lambda: not running("sleep", duration))

    def test_a_file_is_sent_once_even_across_runs(self, connection, folder, monkeypatch):
        name = Store(connection, f"{folder}/{AWKWARD}").put_bytes(b"weights")
        monkeypatch.setattr(connection, "push", lambda *_: pytest.fail("sent again"))
        store = Store(connection, f"{folder}/{AWKWARD}")
        assert store.put_bytes(b"weights") == name
        assert store.get(name) == b"weights"

    def test_only_litepicks_own_old_files_are_cleared(self, connection, folder):
        old = [f"litepick-{'0' * 32}", "litepick-cache-0123abcd", "litepick-requirements.txt", "notes.txt"]
        new = f"litepick-{'1' * 32}"
        connection.shell('cd "$1"; touch "$2"; shift 2; touch -t 202001010000 "$@"', folder, new, *old)
        Store(connection, folder)
        assert connection.shell('ls "$1"', folder).split() == [new, "litepick-requirements.txt", "notes.txt"]

    def test_a_run_never_sees_an_earlier_runs_output(self, connection, folder):
        store = Store(connection, folder)
        assert store.run(["touch", store.scratch("outputs")], 60).exit_code == 0
        assert store.run(["ls"], 60).stdout == b""

    def test_a_folder_that_cannot_be_made_names_the_setting(self, connection):
        with pytest.raises(TargetError, match="`folder` names another place"):
            Store(connection, "/dev/null/litepick")
