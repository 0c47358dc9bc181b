"""No reader puts a sample's text or a file's name in what is shipped. Each plants `SECRET` wherever it can."""

import numpy as np
import pytest
from PIL import Image

from litepick.samples import yields
from litepick.samples.notices import Finding, Notice
from tests.support.samples import prepare, spec

SECRET = "ada.lovelace"


def table_with_titles(folder):
    rows = "".join(f"{SECRET}{n}@example.org,.{n},{n * n},3,call {SECRET}\n" for n in range(12))
    (folder / f"{SECRET}.csv").write_text(f"Export for {SECRET}\n# {SECRET}\n{SECRET},a,b,c,{SECRET} notes\n{rows}")
    return folder / f"{SECRET}.csv"


def table_with_a_rising_column(folder):
    (folder / f"{SECRET}.csv").write_text("".join(f"{1990 + n},.{n},.5\n" for n in range(12)))
    return folder / f"{SECRET}.csv"


def arrays(folder):
    np.savez(folder / f"{SECRET}.npz", x=np.eye(3), **{SECRET: np.array([SECRET] * 3)})
    return folder / f"{SECRET}.npz"


def pictures(folder):
    for level, name in enumerate(["0/a.png", "1/a.png", "2/a.png", f"{SECRET} loose.png"]):
        (folder / SECRET / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (3, 1), level).save(folder / SECRET / name)
    (folder / SECRET / f"0/{SECRET}.jpg").write_text(SECRET)
    return folder / SECRET


def function(folder):
    (folder / f"{SECRET}.py").write_text("def rows():\n    while True: yield [1, 2, 3]")
    return f"{folder}/{SECRET}.py:rows"


@pytest.mark.parametrize(
    ("write", "shown"),
    [
        (table_with_titles, True),
        (table_with_a_rising_column, False),
        (arrays, True),
        (pictures, True),
        (function, False),
    ],
)
def test_a_warning_keeps_names_for_the_terminal(tmp_path, monkeypatch, capsys, write, shown):
    monkeypatch.setattr(yields, "MAX_SAMPLES", 50)
    info = prepare(tmp_path, write(tmp_path), spec([1, 1, 3], "uint8" if write is pictures else "float32")).info
    assert info.warnings and SECRET not in info.model_dump_json()
    assert (SECRET in capsys.readouterr().err) == shown


@pytest.mark.parametrize("finding", Finding)
def test_details_never_change_the_shipped_sentence(finding):
    assert Notice(finding, 2, (SECRET,)).public == Notice(finding, 2).public
