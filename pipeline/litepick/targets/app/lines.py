"""Finds the test's records in a log or a file.

A result may come back through a build tool's console, among other lines, twice, or cut off by a crash. So each record
is sent in short lines that stand alone:

    <litepick JOB RUN RECORD PART PARTS BASE64 CHECKSUM>

RUN tells apart the processes that ran one job. RECORD and PART count from 0. CHECKSUM is the Adler-32 of the six
fields before it.
"""

import base64
import binascii
import mmap
import re
import zlib
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from litepick.core.errors import TargetError

MAX_RESULT_BYTES = 2**30
_LINE = re.compile(
    rb"<litepick (([0-9a-f]{16}) ([0-9a-f]{1,32}) (\d{1,7}) (\d{1,7}) (\d{1,7}) ([A-Za-z0-9+/=]{1,1024})) (\d{1,10})>"
)


@dataclass
class Run:
    """The parts of the records that one process wrote, and the number of parts that each record should have."""

    parts: dict[int, dict[int, bytes]] = field(default_factory=lambda: defaultdict(dict))
    lengths: dict[int, int] = field(default_factory=dict)

    def records(self) -> list[bytes]:
        """Returns the records in order, stopping before the first one that is incomplete."""
        whole: list[bytes] = []
        while (length := self.lengths.get(len(whole))) and len(parts := self.parts[len(whole)]) == length:
            whole.append(b"".join(data for _, data in sorted(parts.items())))
        return whole

    @property
    def last_record(self) -> int:
        return max(self.lengths)


@dataclass
class RunsInFiles:
    runs: list[Run]
    other_jobs: set[str]


def find_runs(files: Iterable[Path], job_id: str) -> RunsInFiles:
    runs: dict[bytes, Run] = defaultdict(Run)
    other_jobs = set()
    for file in files:
        size = file.stat().st_size
        if size > MAX_RESULT_BYTES:
            raise TargetError(
                f"{file.name} is over the limit of {MAX_RESULT_BYTES >> 20} MB. "
                "Lower measure.samples, or try fewer variants."
            )
        if not size:
            continue
        with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as text:
            for body, job, run, record, part, length, data, checksum in map(re.Match.groups, _LINE.finditer(text)):
                if zlib.adler32(body) != int(checksum) or int(part) >= int(length):
                    continue
                if job.decode() != job_id:
                    other_jobs.add(job.decode())
                    continue
                with suppress(binascii.Error):
                    decoded = base64.b64decode(data, validate=True)
                    runs[run].parts[int(record)][int(part)] = decoded
                    runs[run].lengths[int(record)] = int(length)
    return RunsInFiles(list(runs.values()), other_jobs)
