"""The walk-throughs of docs/text.md, on two trained transformers from the Hugging Face hub."""

import itertools
import json
import random
import re
import subprocess
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import pytest

from litepick.core import layout
from litepick.records.check import Check
from tests.support.manual import follow
from tests.support.projects import Project
from tests.support.python_loader import loader

pytestmark = pytest.mark.rig

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
DISTILBERT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
SUBJECTS = ["The movie", "The acting", "The food", "Our hotel", "This book", "The concert", "That phone", "The plot"]
WORDS = {
    "POSITIVE": ["wonderful", "excellent", "superb", "delightful", "brilliant", "great"],
    "NEGATIVE": ["terrible", "awful", "horrible", "dreadful", "boring", "bad"],
}


def help_sentences(count):
    """Returns English from Python's own help, which every machine has."""
    text = " ".join(" ".join(topics[name] for name in sorted(topics)).split())
    sentences = list(dict.fromkeys(re.findall(r"(?<=\. )[A-Z][a-z ,]{30,200}\.", text)))
    return sentences[:: len(sentences) // count][:count]


def easy_reviews(count):
    rows = [
        f'"{subject} was, {adverb}, {word}.",{label}\n'
        for label, words in WORDS.items()
        for subject, adverb, word in itertools.product(SUBJECTS, ["really", "truly"], words)
    ]
    return "text,label\n" + "".join(random.Random(0).sample(rows, count))


def new_sentences():
    """Returns 100 texts that are not among the samples. They have accents and emoji, and four are very long."""
    subjects = ["Zoë's crème brûlée", "The CAFÉ in São Paulo", "Their jalapeño piñata", "Señor Müller's 寿司"]
    verdicts = ["made my day", "left me cold", "was a waste of €20", "beat every hope", "is worth a detour", "stank"]
    endings = ["!", " 🎉👍🏽", " 😡", "…\n— Ångström, Привет"]
    short = [f"{subject} {verdict}{end}" for subject, verdict, end in itertools.product(subjects, verdicts, endings)]
    return short + [" ".join(random.Random(seed).sample(short, 60)) for seed in range(4)]


def library_answers(python, folder, task, name, max_length):
    (folder / "texts.json").write_text(json.dumps(new_sentences()))
    script = Path(__file__).with_name("library_answers.py")
    arguments = [task, name, str(max_length), folder / "texts.json", folder / "answers.json"]
    subprocess.run([python, script, *arguments], check=True, timeout=900)
    return json.loads((folder / "answers.json").read_bytes())


def test_minilm_ships_its_23_mb_file_and_embeds_as_sentence_transformers_does(environments, python, tmp_path):
    samples = help_sentences(60)
    (tmp_path / "sentences.txt").write_text("\n".join(samples))
    printed = follow("An embedding", tmp_path, environments / "torch-extra/bin", "text.md")
    assert "384 values" in printed
    project = Project(tmp_path / "search")
    manifest, variants = project.manifest, Check.read(project.folder / layout.CHECK).variants
    assert [(spec["name"], spec["role"]) for spec in manifest["model"]["outputs"]] == [("embedding", "embedding")]
    assert any("cut at 128 tokens" in warning and "at 256" in warning for warning in manifest["warnings"])
    for plan in manifest["platforms"].values():
        shipped = manifest["artifacts"][plan["chain"][0]["artifact"]]
        assert (round(shipped["bytes"] / 1e6), shipped["accuracy"]["cosine"] > 0.995) == (23, True)
    assert "accuracy.min_cosine" in variants["dynamic_int4"].accuracy.detail
    assert not any(sample.encode() in content for content in project.contents().values() for sample in samples)

    with loader.LitepickModel(project.folder / "dist/linux", state=tmp_path) as model:
        ours = np.array([model.embed(text) for text in new_sentences()])
    cosines = (ours * library_answers(python, tmp_path, "embed", MINILM, 128)).sum(axis=1)
    assert 0.99 < cosines.min() <= cosines.max() < 1.001


def test_distilbert_classifies_as_its_pipeline_does_and_does_not_ship_in_int4(environments, python, tmp_path):
    (tmp_path / "reviews.csv").write_text(easy_reviews(90))
    printed = follow("A classifier", tmp_path, environments / "torch-extra/bin", "text.md")
    assert "POSITIVE" in printed.splitlines()
    project = Project(tmp_path / "sentiment")
    variants = Check.read(project.folder / layout.CHECK).variants
    int4 = variants["dynamic_int4"].accuracy
    # Every easy sample keeps its class, so only the rows between the classes can show the error.
    assert (int4.status, int4.agreement, "accuracy.max_score_error" in int4.detail) == ("failed", 1, True)
    assert "dynamic_int4" not in project.manifest["artifacts"]
    assert variants["dynamic"].accuracy.score_error < 0.7 * int4.score_error

    with loader.LitepickModel(project.folder / "dist/linux", state=tmp_path) as model:
        ours = [model.classify(text)[0].name for text in new_sentences()]
    theirs = library_answers(python, tmp_path, "classify", DISTILBERT, 32)
    differing = [answer["score"] for name, answer in zip(ours, theirs, strict=True) if name != answer["label"]]
    # Quantizing may tip a text of which the source itself is unsure.
    assert len(differing) <= 2 and all(score < 0.7 for score in differing)
