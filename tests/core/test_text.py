import tracemalloc

import pytest

from litepick.core import files
from litepick.core.files import decode_text, read_lines

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("text", ["a", "°C", "€", "± 3", "ÀÉ", "«\u00a0café\u00a0»", "café\n1\u00a0234,5\n"])
def test_a_short_text_is_read_as_it_was_saved(text, encoding):
    assert decode_text(text.replace("\n", "\r\n").encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_an_empty_file_is_read_without_a_warning(encoding, caplog):
    assert decode_text("".encode(encoding)) == ""
    assert not caplog.records


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("shift", range(4))
def test_a_large_file_is_read_alike_wherever_its_blocks_end(tmp_path, encoding, shift):
    text = "x" * shift + "€€,\n" * 300_000
    (tmp_path / "large.csv").write_bytes(text.encode(encoding))
    assert list(read_lines(tmp_path / "large.csv", 100)) == text.splitlines()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("block_bytes", range(4, 20, 2))
def test_no_block_splits_a_character_or_a_line_end(tmp_path, monkeypatch, encoding, line_end, block_bytes):
    monkeypatch.setattr(files, "_BLOCK_BYTES", block_bytes)
    lines = ["1,猫", "", "22,🐈🐕", "333,é", "4"] * 3
    (tmp_path / "table.csv").write_bytes(f"\ufeff{line_end.join(lines)}".encode(encoding))
    assert list(read_lines(tmp_path / "table.csv", 100)) == lines


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_the_first_accent_may_come_late_in_a_large_file(tmp_path, encoding):
    (tmp_path / "large.csv").write_bytes(("1,2,tea\n" * 300_000 + "3,4,café\n").encode(encoding))
    assert set(read_lines(tmp_path / "large.csv", 100)) == {"1,2,tea", "3,4,café"}


def test_a_stray_byte_late_in_a_large_file_spoils_only_its_own_line(tmp_path):
    rows = "café,1\n".encode() * 200_000
    (tmp_path / "large.csv").write_bytes(rows + b"\xff,2\n" + rows)
    assert set(read_lines(tmp_path / "large.csv", 100)) == {"café,1", "\ufffd,2"}


@pytest.mark.parametrize("line_end", [b"\n", b""])
def test_a_large_file_is_never_held_whole(tmp_path, line_end):
    (tmp_path / "large.csv").write_bytes((b"1," * 500 + line_end) * 40_000)
    tracemalloc.start()
    try:
        characters = sum(map(len, read_lines(tmp_path / "large.csv", 2000)))
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert characters == 40_000_000
    assert peak_bytes < 15_000_000
