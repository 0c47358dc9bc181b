import importlib
import sys

from litepick.core.importing import quick_imports


def test_a_library_does_without_a_hidden_module_which_can_still_be_imported_later(tmp_path, monkeypatch):
    (tmp_path / "heavy_extra.py").write_text("")
    (tmp_path / "thrifty.py").write_text("try:\n    import heavy_extra\nexcept ImportError:\n    heavy_extra = None\n")
    monkeypatch.syspath_prepend(tmp_path)
    with quick_imports(hiding=["heavy_extra", "sys"]):
        assert importlib.import_module("thrifty").heavy_extra is None
    assert importlib.import_module("heavy_extra")
    assert sys.modules["sys"] is sys
