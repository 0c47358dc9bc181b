import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from litepick.core.errors import SampleError
from tests.support.samples import prepare, spec

FEATURES = spec([1, 3])
CLEAN = [([-1.5, 2.0, 1234.5], 2), ([0.25, 4.0, 0.5], 0), ([0.75, 8.0, -3.25], 1)]
ROWS = "-1.5,2,1234.5,2\n0.25,4,0.5,0\n0.75,8,-3.25,1\n"
HEADED = "a,b,c,label\n" + ROWS
FORMS = {
    "no header": ROWS,
    "header": HEADED,
    "CRLF and a byte-order mark": "\ufeff" + HEADED.replace("\n", "\r\n"),
    "old Mac line ends": HEADED.replace("\n", "\r"),
    "UTF-16 with tabs": HEADED.replace(",", "\t").encode("utf-16"),
    "Windows-1252": HEADED.replace("a,", "größe,").encode("cp1252"),
    "semicolons and decimal commas": HEADED.replace(",", ";").replace(".", ","),
    "European thousands": HEADED.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
    "quoted thousands": HEADED.replace("1234.5", '"1,234.5"'),
    "bars": HEADED.replace(",", " | "),
    "numpy.savetxt": "# a b c label\n" + ROWS.replace(",", "  ").replace("0.25", "2.5e-01"),
    "Excel's separator line": "sep=;\n" + HEADED.replace(",", ";"),
    "titles and blank lines": "Export, 2024\n\nSensor data,,,\n" + HEADED.replace("\n", "\n\n") + ",,,\n",
    "units under the header": "a,b,c,label\nm,s,kg,-\n" + ROWS,
    "header repeated": HEADED.replace("0.25", "a,b,c,label\n0.25"),
    "trailing separators": HEADED.replace("\n", ",\n"),
    "all quoted": "".join('"' + line.replace(",", '", "') + '"\n' for line in HEADED.splitlines()),
    "label first": "2,-1.5,2,1234.5\n0,0.25,4,0.5\n1,0.75,8,-3.25",
    "pandas' own names": ",0,1,2,3\n0,-1.5,2,1234.5,2\n1,0.25,4,0.5,0\n2,0.75,8,-3.25,1\n",
    "names as labels, and a file column": "file,a,b,c,Class\nq,-1.5,2,1234.5,c\nr,0.25,4,0.5,a\ns,0.75,8,-3.25,b\n",
    "unnamed text labels": "-1.5,2,1234.5,cow\n0.25,4,0.5,ant\n0.75,8,-3.25,bee\n",
    "wavelengths as names": "400,410.5,420,label\n" + ROWS,
    "pandas' names without its index": "0,1,2,3\n" + ROWS,
    "one-hot": "a,b,c,y_0,y_1,y_2\n-1.5,2,1234.5,0,0,1\n0.25,4,0.5,1,0,0\n0.75,8,-3.25,0,1,0\n",
}


def written(tmp_path, content):
    (tmp_path / "s.CSV").write_bytes(content.encode() if isinstance(content, str) else content)
    return tmp_path / "s.CSV"


@pytest.mark.parametrize("form", FORMS)
def test_tables_as_people_save_them_give_the_same_rows(tmp_path, form):
    assert prepare(tmp_path, written(tmp_path, FORMS[form]), FEATURES).labelled() == CLEAN


def test_flat_rows_take_the_shape_of_the_input(tmp_path):
    found = prepare(tmp_path, written(tmp_path, "1,2,3,4\n"), spec([1, 2, 2, 1]))
    assert found.evaluation[0]["image"].tolist() == [[[[1], [2]], [[3], [4]]]]


def test_y_is_a_coordinate_when_the_model_needs_it(tmp_path):
    found = prepare(tmp_path, written(tmp_path, "x,y,z\n4,5,6\n"), FEATURES)
    assert (found.judging().tolist(), found.labels) == ([[4, 5, 6]], None)


def test_several_inputs_are_found_by_their_headers(tmp_path):
    path = written(tmp_path, "gain,label,xy[0],xy[1]\n7,1,8,9\n")
    found = prepare(tmp_path, path, spec([1, 2], name="xy"), spec([1, 1], name="gain"))
    assert (found.judging("xy").tolist(), found.judging("gain").tolist(), found.labels) == ([[8, 9]], [[7]], [1])


def test_label_column_that_could_be_either_end_must_be_named(tmp_path):
    path = written(tmp_path, "1,5,5,2\n0,6,6,1\n")
    with pytest.raises(SampleError, match=r"Set samples\.label to 0 or 3"):
        prepare(tmp_path, path, FEATURES)
    assert prepare(tmp_path, path, FEATURES, label=0).labelled() == [([5, 5, 2], 1), ([6, 6, 1], 0)]


def test_text_columns_that_could_each_be_the_labels_get_a_warning(tmp_path, capsys):
    info = prepare(tmp_path, written(tmp_path, "id,a,b,c,kind,note\n0,1,2,3,ant,fine\n"), FEATURES).info
    assert not info.labelled
    assert "did not use 2 of the table's columns" in info.warnings[0]
    assert "column 'kind' and column 'note'" in capsys.readouterr().err


def test_regression_targets_stay_as_they_are(tmp_path):
    found = prepare(tmp_path, written(tmp_path, "a,price,b,c\n1,2.5,3,4\n"), FEATURES, label="Price")
    assert (found.labelled(), found.labels.dtype) == ([([1, 3, 4], 2.5)], np.float64)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEADED.replace("0.25", ""), r"Line 3 .* column 'a' is empty"),
        (HEADED.replace("-1.5", "n/a"), r"Line 2 .* 'n/a', which is not a number"),
        (HEADED.replace("-1.5", "#DIV/0!"), r"Line 2 .* '#DIV/0!', which is not a number"),
        (HEADED.replace("0.25", "NaN"), r"Line 3 .* NaN"),
        (HEADED + "1,2\n", "Line 5 .* has 2 values"),
        ("1,234;5;6\n2,345;6;7\n", "'1,234', where ',' could mark decimals or thousands"),
        ("1,2,3,4,5,6\n", "6 columns"),
        ("a,b,label\n.1,.2,0\n.3,.4,1\n", "lacks a column: without column 'label', it has 2"),
        ("x0,x1,y\n.1,.2,0\n.3,.4,1\n", "lacks a column: without column 'y'"),
        (",a,b\n0,.1,.2\n1,.3,.4\n", "lacks a column: without column 0"),
        (",0,1\n0,.1,.2\n1,.3,.4\n", "lacks a column: without column 0"),
        ("Unnamed: 0,a,b,label\n0,.1,.2,1\n1,.3,.4,0\n", "lacks a column: without column 'Unnamed: 0'"),
        ("".join(f"{row},.1,.{row}\n" for row in range(20)), "lacks a column: without column 0"),
        ("a,b,c\n", "no rows of numbers"),
        (b"PK\x03\x04\0\0", "spreadsheet"),
    ],
)
def test_unusable_tables_are_refused_with_the_place(tmp_path, content, message):
    with pytest.raises(SampleError, match=message):
        prepare(tmp_path, written(tmp_path, content), FEATURES)


@pytest.mark.parametrize(
    "content", ["400,410,420\n.1,.2,.3\n.4,.6,.5\n", "0,1\n1,0\n1,1\n", "1,2,3,4,5\n2,9,4,1,1\n7,3,3,0,2\n"]
)
def test_a_first_row_that_could_be_a_header_needs_the_setting(tmp_path, content):
    path, inputs = written(tmp_path, content), spec([1, content.count(",") // 3 + 1])
    with pytest.raises(SampleError, match=r"Line 1 of .* Set samples\.header"):
        prepare(tmp_path, path, inputs)
    assert [len(prepare(tmp_path, path, inputs, header=header).evaluation) for header in (True, False)] == [2, 3]


def test_a_row_that_counts_from_0_is_a_sample_under_a_header(tmp_path):
    assert len(prepare(tmp_path, written(tmp_path, "a,b,c\n0,1,2\n.5,.5,.5\n"), FEATURES).evaluation) == 2


def test_line_past_the_limit_is_refused(tmp_path):
    with pytest.raises(SampleError, match="over 16 MB"):
        prepare(tmp_path, written(tmp_path, "1," * 2**23 + "1\n"), FEATURES)


@settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.integers(0, len(HEADED)), st.integers(0, 9), st.text(',;\t\n"#.-e019 a', max_size=5))))
def test_mangled_table_gives_rows_or_a_sample_error(tmp_path, edits):
    text = HEADED
    for start, length, replacement in edits:
        text = text[:start] + replacement + text[start + length :]
    try:
        assert np.isfinite(prepare(tmp_path, written(tmp_path, text), FEATURES).judging()).all()
    except SampleError as error:
        assert "s.CSV" in str(error) or "labels" in str(error)
