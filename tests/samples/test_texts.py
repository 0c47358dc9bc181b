"""Files of texts, as people save them."""

import pytest

from litepick.config.samples import SampleSettings
from litepick.core.errors import ConfigError, ModelError, SampleError
from litepick.records.card import NO_CARD, ModelCard, Pooling, TokenizerCard
from litepick.records.source import TensorSpec
from litepick.samples.reading import open_samples, sample_shapes
from litepick.samples.table import TableSamples
from litepick.samples.text_file import TextFile
from tests.support.text_models import word_piece

TEXTS = ["Café was good, very good", 'a "dull" plot', "the film is fine", "awful story 🎉"]
LABELS = ["pos", "neg", "pos", "neg"]
QUOTED = ['"' + text.replace('"', '""') + '"' for text in TEXTS]


def table(header, separator, *columns):
    return "\n".join([*filter(None, [header]), *map(separator.join, zip(*columns, strict=True))]) + "\n"


def saved(folder, name, content, encoding="utf-8"):
    (folder / name).write_bytes(content.encode(encoding))
    return folder / name


def read(path, **settings):
    return [(*row.texts, row.label) for row in TextFile(path, SampleSettings(**settings)).rows]


def card(**fields):
    return ModelCard(tokenizer=TokenizerCard(content=word_piece().to_str(), **fields))


def inputs(*lengths, names=("input_ids", "attention_mask"), dtype="int32"):
    pairs = zip(names, lengths or [-1] * len(names), strict=True)
    return [TensorSpec(name=name, shape=[1, length], dtype=dtype) for name, length in pairs]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", " \n\n", "\x85", "\u2028", "\u2029"])
def test_a_text_on_each_line_reads_the_same_however_it_was_saved(tmp_path, encoding, line_end):
    path = saved(tmp_path, "a.txt", line_end + line_end.join(TEXTS) + line_end * 2, encoding)
    assert read(path) == [(text, None) for text in TEXTS]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", table("text,label", ",", QUOTED, LABELS)),
        ("a.csv", table('"Label", "Text"', ", ", LABELS, QUOTED).replace("\n", " \r\n")),
        ("a.csv", "sep=;\n" + table("Review;Sentiment", ";", QUOTED, LABELS) + ";\n;\n"),
        ("a.csv", table(",text,stars,label", ",", "0123", QUOTED, "5151", LABELS)),
        ("a.csv", table("Phrase,Mood", ",", QUOTED, LABELS)),
        ("a.csv", table("id,body,class", ",", "0123", QUOTED, LABELS)),
        ("a.csv", table(None, ",", QUOTED, LABELS)),
        ("a.tsv", table("sentence\tlabel", "\t", TEXTS, LABELS)),
        ("a.tsv", table("sentence\tlabel", "\t", QUOTED, LABELS)),
        ("a.txt", table("text,label", ",", QUOTED, LABELS)),
        ("a.txt", table(None, "\t", LABELS, TEXTS)),
    ],
)
def test_tables_give_their_texts_and_labels(tmp_path, name, content):
    assert read(saved(tmp_path, name, content, "utf-8-sig")) == list(zip(TEXTS, LABELS, strict=True))


@pytest.mark.parametrize("content", [table("text", "", QUOTED), table("text", "", TEXTS), table(None, "", QUOTED)])
def test_a_table_may_have_one_column(tmp_path, content):
    assert read(saved(tmp_path, "a.csv", content)) == [(text, None) for text in TEXTS]


def test_a_class_is_not_taken_for_a_header_nor_a_repeated_header_for_a_text(tmp_path):
    rows = "question,is it good\norder,play the film\nquestion,is it bad\norder,stop the film\nquestion,why so\n"
    plain = read(saved(tmp_path, "a.csv", rows))
    assert plain[:2] == [("is it good", "question"), ("play the film", "order")]
    assert read(saved(tmp_path, "b.csv", f"\ufefflabel,text\n{rows}" * 2)) == plain * 2


def test_a_quoted_text_may_have_line_breaks(tmp_path):
    path = saved(tmp_path, "a.csv", 'text,label\r\n"good,\r\n\r\nvery good",1\r\nbad,0\r\n')
    assert TextFile(path, SampleSettings()).rows == [(2, ("good,\n\nvery good",), "1"), (5, ("bad",), "0")]


@pytest.mark.parametrize("texts", [['"Fine," he said', "bad", "dull"], ['"open', "bad", 'shut"'], ['"open', "a", "b"]])
def test_a_quote_in_a_table_with_tabs_may_belong_to_the_text(tmp_path, texts):
    path = saved(tmp_path, "a.tsv", table("text\tlabel", "\t", texts, "010"))
    assert read(path) == list(zip(texts, "010", strict=True))


@pytest.mark.parametrize(
    "names", ["text,text_pair", "Sentence1,Sentence2", "premise,hypothesis", "query,passage", "query,doc"]
)
def test_pairs_are_found_by_their_usual_names(tmp_path, names):
    first, second = names.split(",")
    assert read(saved(tmp_path, "a.csv", f"{second},label,{first}\nbad,1,good\n")) == [("good", "bad", "1")]


def test_the_settings_can_name_the_labels(tmp_path):
    assert read(saved(tmp_path, "a.csv", "text,stars,label\ngood,5,x\n"), label="stars") == [("good", "5")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "text,label\ngood,1\n ,0\n", "Line 3 of .* has an empty text"),
        ("a.csv", 'text\ngood\n\n""\n', "Line 4 of .* has an empty text"),
        ("a.csv", "text,text_pair\ngood,\n", "Line 2 of .* has an empty text"),
        ("a.txt", "good\n\n\u200b\n", "Line 3 of .* has an empty text"),
        ("a.csv", "text,label\ngood,1\nbad\n", "Line 3 of .* has no label"),
        ("a.txt", "good\t1\nbad\t0\ndull\t\nfine\t1\nawful\t0\nvery good\t1\n", "Line 3 of .* has no label"),
        ("a.csv", "text,label\ngood,1\nbad, awful,0\n", "Line 3 of .* has 3 cells"),
        ("a.csv", 'text,label\ngood,1\n"bad,0\ndull,0\n', "Line 3 of .* quote that is not closed"),
        ("a.csv", "title,body\ngood,bad\nfine,dull\n", "Name it `text` in a header line"),
        ("a.txt", " \n\n", "holds no texts"),
        ("a.csv", "text,label\n", "holds no texts"),
        ("a.txt", "g\0o\0o\0d\0", "is not text"),
    ],
)
def test_a_faulty_file_is_refused_with_its_line(tmp_path, name, content, message):
    with pytest.raises(SampleError, match=message):
        samples = open_samples(str(saved(tmp_path, name, content)), SampleSettings(), inputs(), card())
        list(samples.read(range(samples.count())))


@pytest.mark.parametrize("model", [inputs(), inputs(8, names=["x"]), inputs(8, names=["x"], dtype="float32")])
@pytest.mark.parametrize("content", [table(None, "", TEXTS), table("text,label", ",", QUOTED, "1010")])
def test_texts_for_a_model_with_no_tokenizer_name_the_setting(tmp_path, model, content):
    with pytest.raises(SampleError, match=r"model\.tokenizer"):
        sample_shapes(str(saved(tmp_path, "a.txt", content)), SampleSettings(), model, NO_CARD)


@pytest.mark.parametrize("known", [card(), NO_CARD])
def test_rows_of_numbers_stay_a_table(tmp_path, known):
    path = saved(tmp_path, "a.txt", "2 5 3 0\n2 6 7 3\n")
    assert isinstance(open_samples(str(path), SampleSettings(), inputs(4, names=["x"]), known), TableSamples)


@pytest.mark.parametrize(
    ("words", "limit", "length"),
    [(None, 512, 128), (5, 512, 128), (126, 512, 128), (127, 512, 256), (300, 384, 384), (5, 64, 64), (900, None, 512)],
)
def test_an_open_length_holds_the_longest_sample(tmp_path, words, limit, length):
    origin = str(saved(tmp_path, "a.txt", "bad\n" + "good " * words)) if words else None
    shapes = sample_shapes(origin, SampleSettings(), inputs(), card(max_length=limit))
    assert shapes == {"input_ids": [1, length], "attention_mask": [1, length]}


def test_the_length_of_one_input_is_that_of_all(tmp_path):
    origin = str(saved(tmp_path, "a.txt", "good"))
    assert sample_shapes(origin, SampleSettings(), inputs(24, -1), card())["attention_mask"] == [1, 24]
    with pytest.raises(ConfigError, match="different numbers of tokens"):
        sample_shapes(origin, SampleSettings(), inputs(24, 32), card())
    with pytest.raises(ConfigError, match="no room for text"):
        sample_shapes(origin, SampleSettings(), inputs(2, 2), card())


def test_an_embedding_model_gets_the_texts_of_a_pair_one_at_a_time(tmp_path):
    origin = str(saved(tmp_path, "a.csv", "sentence1,sentence2,label\ngood,bad,0.1\ngood,fine,0.9\n"))
    pooled = card().model_copy(update={"pooling": Pooling(mode="mean")})
    samples = open_samples(origin, SampleSettings(), inputs(3, 3), pooled).read(range(9))
    expected = [(word_piece().encode(word).ids, None) for word in ("good", "bad", "fine")]
    assert [(sample.inputs["input_ids"].tolist(), sample.label) for sample in samples] == expected


@pytest.mark.parametrize(
    "names",
    [
        ("token_type_ids", "attention_mask", "input_ids"),
        ("input_type_ids", "input_mask", "input_word_ids"),
        ("segment_ids", "padding_mask", "token_ids"),
        ("serving_default_token_type_ids:0", "serving_default_attention_mask:0", "serving_default_input_ids:0"),
    ],
)
def test_inputs_are_told_apart_by_name(tmp_path, names):
    origin = str(saved(tmp_path, "a.csv", "text,text_pair\ngood,bad\n"))
    sample = open_samples(origin, SampleSettings(), inputs(6, 6, 6, names=names), card()).first()
    assert [sample.inputs[name].tolist() for name in names] == [[0, 0, 0, 1, 1, 0], [1] * 5 + [0], [2, 4, 3, 8, 3, 0]]


@pytest.mark.parametrize("names", [("args_0", "args_1"), ("input_ids", "position_ids"), ("input_ids", "padding_mask")])
def test_inputs_whose_names_say_nothing_sure_are_refused(tmp_path, names):
    with pytest.raises(ModelError, match=f"cannot tell which part .*{names[1]}"):
        open_samples(str(saved(tmp_path, "a.txt", "good")), SampleSettings(), inputs(names=names), card())


@pytest.mark.parametrize("first", ["Review, please", "Target, Walmart or Costco?", "Hello; question", "911"])
def test_a_first_sentence_with_the_name_of_a_column_does_not_split_the_lines(tmp_path, first):
    lines = [first, "yes, please", "no, thanks"]
    assert read(saved(tmp_path, "a.txt", "\n".join(lines))) == [(line, None) for line in lines]


def test_stray_quotes_do_not_join_the_lines_of_a_txt_file(tmp_path):
    lines = ['"open', "bad", 'shut"']
    assert read(saved(tmp_path, "a.txt", table("text", "", lines))) == [(line, None) for line in lines]


@pytest.mark.parametrize(
    ("content", "count", "is_doubtful"),
    [
        ("Question\ngood\nbad\n", 2, True),
        (table(None, "\t", "abcdefg", ["rare", *["pos", "neg"] * 3]), 6, True),
        ("text\ngood\nbad\n", 2, False),
        ("text, label\ngood, 1\nbad, 0\n", 2, False),
    ],
)
def test_a_header_that_may_be_a_sample_is_never_dropped_in_silence(tmp_path, content, count, is_doubtful):
    origin = str(saved(tmp_path, "a.txt", content))
    guessed, dropped, kept = (
        open_samples(origin, SampleSettings(header=header), inputs(), card()) for header in (None, True, False)
    )
    assert (guessed.count(), dropped.count(), kept.count()) == (count, count, count + 1)
    assert any("samples.header=false" in warning for warning in guessed.warnings) == is_doubtful
    assert not dropped.warnings


@pytest.mark.parametrize("title", ["My reviews\n", "My reviews,\n,\n"])
def test_a_title_above_the_header_is_passed_over(tmp_path, title):
    path = saved(tmp_path, "a.csv", title + table("text,label", ",", QUOTED, LABELS))
    assert read(path) == list(zip(TEXTS, LABELS, strict=True))


def test_numbers_that_count_the_lines_are_no_labels(tmp_path):
    assert read(saved(tmp_path, "a.txt", table(None, "\t", "1257", TEXTS))) == [(text, None) for text in TEXTS]


def test_a_header_settles_that_rows_of_numbers_are_texts(tmp_path):
    numbers = "555 123 45 67\n555 765 43 21\n"
    with pytest.raises(SampleError, match="put the header line `text` above them"):
        sample_shapes(str(saved(tmp_path, "a.txt", numbers)), SampleSettings(), inputs(), card())
    shapes = sample_shapes(str(saved(tmp_path, "b.txt", f"text\n{numbers}")), SampleSettings(), inputs(), card())
    assert shapes["input_ids"] == [1, 128]


def test_a_table_with_long_notes_still_feeds_a_model_of_two_ids(tmp_path):
    path = saved(tmp_path, "a.csv", table("user,item,note", ",", "7392", "5814", QUOTED))
    sample = open_samples(str(path), SampleSettings(), inputs(1, 1, names=["user", "item"]), NO_CARD).first()
    assert {name: values.item() for name, values in sample.inputs.items()} == {"user": 7, "item": 5}


def test_an_embedding_model_takes_no_class_names_from_its_samples(tmp_path):
    origin = str(saved(tmp_path, "a.csv", table("text,target", ",", LABELS, QUOTED)))
    samples = open_samples(origin, SampleSettings(), inputs(), card().model_copy(update={"embedding": "vector"}))
    assert not samples.known_labels and samples.first().label is None


@pytest.mark.parametrize(
    ("other", "is_text"),
    [("is the film good", True), ("电影好看吗", True), ("2024-05-01 10:00", False), ("Zoë Smith", False)],
)
def test_a_column_that_may_hold_half_of_a_pair_is_never_dropped_in_silence(tmp_path, other, is_text):
    origin = str(saved(tmp_path, "a.csv", table("query,text,label", ",", [other] * 4, QUOTED, LABELS)))
    samples = open_samples(origin, SampleSettings(), inputs(), card())
    assert ["`text_pair`" in warning and "'query'" in warning for warning in samples.private_warnings] == [
        True
    ] * is_text
    assert not open_samples(origin, SampleSettings(), inputs(), card().model_copy(update={"embedding": "y"})).warnings


def test_a_unicode_line_separator_may_stand_inside_a_text(tmp_path):
    assert read(saved(tmp_path, "a.txt", "good\u2028film\nbad\n")) == [("good\u2028film", None), ("bad", None)]


@pytest.mark.parametrize(
    ("header", "separator", "warns"),
    [(None, ";", True), (None, ",", True), (None, ", ", False), ("text;label", ";", False)],
)
def test_labels_that_would_be_read_as_part_of_the_texts_get_a_warning(tmp_path, header, separator, warns):
    origin = str(saved(tmp_path, "a.txt", table(header, separator, TEXTS, LABELS)))
    samples = open_samples(origin, SampleSettings(), inputs(), card())
    assert ["`text;label`" in warning for warning in samples.warnings] == [True] * warns
