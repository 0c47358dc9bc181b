import sys
from concurrent.futures import ThreadPoolExecutor, wait

from pydantic._internal import _model_construction

from litepick.records.base import Record


def test_first_use_leaves_the_callers_variables_unread(monkeypatch):
    """Reading them crashes Python 3.13.0 inside some comprehensions."""

    class Fresh(Record):
        value: int

    frames = []
    get_frame = sys._getframe
    with monkeypatch.context() as patch:
        patch.setattr(sys, "_getframe", lambda depth=0: frames.append(get_frame(depth + 1)) or frames[-1])
        assert Fresh(value=1).value == 1
    assert get_frame() not in frames


def test_a_record_is_whole_for_one_thread_while_another_first_uses_it(monkeypatch):
    class Fresh(Record):
        value: int

    record = Fresh.model_construct(value=1)  # like a record that a worker has unpickled, this builds nothing
    build, dumps = _model_construction.complete_model_class, []

    def build_after_the_other_thread(*arguments, **options):
        if not dumps:
            dumps.append(other_thread.submit(record.model_dump))
            wait(dumps, timeout=0.2)  # the other thread may rightly be waiting for this one
        return build(*arguments, **options)

    monkeypatch.setattr(_model_construction, "complete_model_class", build_after_the_other_thread)
    with ThreadPoolExecutor(1) as other_thread:
        assert record.model_dump() == {"value": 1}
    assert all(dump.result() == {"value": 1} for dump in dumps)
