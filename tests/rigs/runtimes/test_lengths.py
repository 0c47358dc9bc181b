"""Each length of a text model's files, on the apps' releases of the runtime."""

import pytest

from tests.rigs.runtimes.test_files import hold_to_the_releases
from tests.support.text_nets import token_rows, variants_with_lengths

pytestmark = pytest.mark.rig


def test_every_signature_of_every_variant_is_right(run_on, prepared, tmp_path):
    _, files = variants_with_lengths(prepared, tmp_path, "fp32", "fp16", "dynamic", "int8")
    assert hold_to_the_releases(run_on, files, rows_for=_texts_for) == {}


def _texts_for(signature):
    tokens = signature.inputs["input_ids"].shape[-1]
    return token_rows([tokens, tokens // 2], tokens)
