"""Shortcuts for sources that have one entry point."""

from litepick.accuracy.gate import Gate
from litepick.config.accuracy import AccuracySettings
from litepick.records.prepared import PreparedSource
from litepick.records.source import EntryPoint, Source


def a_source(**fields):
    """Takes the fields of the source and those of its entry point together."""
    own = {name: fields.pop(name) for name in list(fields) if name in Source.model_fields}
    assert fields.keys() <= EntryPoint.model_fields.keys()
    return Source(**own, entry_points=[EntryPoint(**fields)])


def entry_point_of(folder):
    return Source.read(folder.record).main_entry_point


def entry_folder(folder):
    return folder.entry_point(entry_point_of(folder).signature)


def change_entry_point(folder, **changes):
    source = Source.read(folder.record)
    changed = source.main_entry_point.model_copy(update=changes)
    source.model_copy(update={"entry_points": [changed]}).write(folder.record)


def gate_of(folder, limits=None):
    prepared = PreparedSource.read(folder)
    return Gate.read(prepared, prepared.source.main_entry_point, limits or AccuracySettings())
