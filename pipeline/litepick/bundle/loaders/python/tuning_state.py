"""What `tune` stores for later loads."""

import json
import os
from contextlib import suppress

from litepick.bundle.loaders.python import Json
from litepick.bundle.loaders.python.manifest import _Shipped

# After this many timeouts the model counts as tuned. Otherwise an app would spend the whole time limit at every start.
_MAX_TIMEOUTS = 3


class _TuningState:
    """The stored result of tuning. It refers to steps by number, counting through the chain and then the trials.

    Only `tune` writes this file, and `tune` writes no step's history. So a crash during tuning never bans a step
    from being loaded, and a load never waits for tuning's lock.
    """

    def __init__(self, shipped: _Shipped) -> None:
        self._shipped = shipped
        self.file = shipped.state_file("tuning", shipped.manifest, shipped.device_class)
        self.finished, self.timeouts = False, 0
        self.winner: int | None = None
        self.beaten: int | None = None  # the step of the chain that the winner was compared with
        self.crashes: list[int] = []  # has a step's number once for each time that the process died in that step
        # A missing or damaged file means that nothing has been tuned yet.
        with suppress(OSError, ValueError, TypeError):
            finished, timeouts, self.winner, self.beaten, crashes, running = json.loads(self.file.read_bytes())
            self.finished, self.timeouts = finished is True, int(timeouts)
            self.crashes = [number for number in [*crashes, running] if type(number) is int]

    @property
    def is_done(self) -> bool:
        return self.finished or self.timeouts >= _MAX_TIMEOUTS

    def chain(self) -> list[Json]:
        """Returns the chain with the winner, if there is one, inserted just before the step that it beat.

        Earlier steps stay ahead. They did not start during tuning, so the winner was never compared with them.
        """
        chain, steps = self._shipped.chain, self._shipped.chain + self._shipped.trials
        if type(self.winner) is not int or type(self.beaten) is not int or not 0 <= self.beaten < len(chain):
            return chain
        return chain[: self.beaten] + steps[self.winner : self.winner + 1] + chain[self.beaten :]

    def save(self, running: int | None = None) -> bool:
        """Writes the file, and returns whether that worked.

        If the process dies before the next save, that counts as a crash of the step whose number is `running`.
        """
        with suppress(OSError):
            draft = self.file.with_suffix(".draft")
            with draft.open("w") as file:
                json.dump([self.finished, self.timeouts, self.winner, self.beaten, self.crashes, running], file)
                file.flush()
                os.fsync(file.fileno())  # a faulty driver may crash the whole machine, not just the process
            draft.replace(self.file)
            return True
        return False
