"""Joins a connection, the operating system behind it, and litepick's folder there, for benches that run programs."""

from typing import Protocol

from litepick.records.measurement import Device
from litepick.targets.bench import Conditions
from litepick.targets.connections.base import Connection
from litepick.targets.connections.store import Store


class System(Protocol):
    """Each module of `litepick.targets.systems` satisfies this protocol."""

    def describe(self, connection: Connection) -> Device: ...

    def conditions(self, connection: Connection) -> Conditions: ...


class Machine:
    def __init__(self, connection: Connection, system: System, folder: str) -> None:
        self.connection = connection
        self._system = system
        self._folder = folder
        self._store: Store | None = None

    def open(self) -> Device:
        self.connection.connect()
        self.close()  # after a dropped link, the folder may not hold what it did
        return self._system.describe(self.connection)

    @property
    def store(self) -> Store:
        self._store = self._store or Store(self.connection, self._folder)
        return self._store

    def conditions(self) -> Conditions:
        return self._system.conditions(self.connection)

    def close(self) -> None:
        if self._store:
            self._store.close()
        self._store = None
