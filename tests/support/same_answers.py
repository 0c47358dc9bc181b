"""Compares what an app with the Kotlin or Swift loader answers with what the Python loader answers."""

import numpy as np

from tests.support.python_loader import loader

# Kotlin's boxes are single-precision floats, and both apps send their scores as decimal text.
_RELATIVE_TOLERANCE = 1e-6


def assert_same_answers(python_folder, phone, questions, tolerance=0, **launch_options):
    """`tolerance` is the largest difference allowed in a score, an edge or an embedding's value. Returns the launch."""
    launch = phone.launch(questions=questions, **launch_options)
    assert launch.failure is None
    with loader.LitepickModel(python_folder, state=phone.folder / "python state") as model:
        for question, answer in zip(questions, launch.answers, strict=True):
            assert not isinstance(answer, str), answer
            expected = _python_answer(model, question)
            if question.method != "embed":
                assert [tuple(item[:2]) for item in answer] == [item[:2] for item in expected], question
                answer, expected = ([np.hstack(item[2:]) for item in items] for items in (answer, expected))
            np.testing.assert_allclose(answer, expected, _RELATIVE_TOLERANCE, tolerance, err_msg=str(question))
    return launch


def _python_answer(model, question):
    if question.method == "detect":
        return model.detect(question.data, question.min_score)
    return getattr(model, question.method)(question.data, rate=question.rate)
