"""What litepick decides about a saved model from its configuration alone."""

import json

import pytest

from litepick.config.model import ModelSettings
from litepick.core.errors import ModelError
from litepick.sources import hub
from litepick.sources.hub.plan import plan_for_folder
from tests.support.mock_hub import WEIGHTS, model_files, write_files

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"
MEAN = {"pooling_mode_mean_tokens": True}


@pytest.fixture
def plan(tmp_path):
    return lambda files: plan_for_folder(write_files(tmp_path, files), "m")


def sentence_model(*kinds, pooling=MEAN, architecture="BertModel", **files):
    paths = ["", *(f"{number}_{kind}" for number, kind in enumerate(kinds, 1))]
    types = (f"sentence_transformers.models.{kind}" for kind in ("Transformer", *kinds))
    modules = [{"path": path, "type": kind} for path, kind in zip(paths, types, strict=True)]
    named = {f"{name}.json": content for name, content in files.items()}
    dense = {f"{path}/model.safetensors": WEIGHTS for path in paths if "Dense" in path}
    return model_files(architecture, {"modules.json": modules, "1_Pooling/config.json": pooling, **dense, **named})


@pytest.mark.parametrize(
    ("files", "task"),
    [
        (model_files("ViTForImageClassification"), "classes"),
        (model_files("BartForSequenceClassification", is_encoder_decoder=True), "classes"),
        (model_files("BertForTokenClassification"), "token_classes"),
        (model_files("BertForMaskedLM"), "tensors"),
        (model_files("GPT2LMHeadModel"), "generation"),
        (model_files("Gemma3ForCausalLM", layer_types=["sliding_attention", "full_attention"]), "generation"),
        (model_files("GPT2Model", {"generation_config.json": {}}), "backbone"),
        (model_files("Dinov2Model"), "backbone"),
        (model_files("T5EncoderModel", is_encoder_decoder=True), "backbone"),
        (model_files("DetrForObjectDetection", model_type="detr", is_encoder_decoder=True), "detection"),
        (sentence_model("Pooling", architecture="Qwen3ForCausalLM"), "sentence_embedding"),
        (sentence_model(architecture="BertForSequenceClassification"), "classes"),  # a cross-encoder
    ],
)
def test_the_task_follows_from_the_config(plan, files, task):
    assert plan(files).task == task


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (model_files("SpeechT5ForTextToSpeech"), r"m \(SpeechT5ForTextToSpeech\) makes sound"),
        (model_files("VisionEncoderDecoderModel"), "reads pictures.*LiteRT-LM"),
        (model_files("Gemma3ForConditionalGeneration", vision_config={}), "reads pictures.*LiteRT-LM"),
        (model_files("MambaForCausalLM", state_size=16), "not a cache of keys and values.*LiteRT-LM"),
        (model_files("Lfm2ForCausalLM", layer_types=["conv", "full_attention"]), "not a cache of keys and values"),
        (model_files("LlamaForCausalLM", rope_scaling={"type": "dynamic"}), "rescales its positions"),
        (model_files("Phi3ForCausalLM", rope_parameters={"rope_type": "longrope"}), "rescales its positions"),
        (model_files("MixtralForCausalLM", num_local_experts=8), "is a mixture of experts"),
        (model_files("T5Model", is_encoder_decoder=True), "without the layer that chooses its tokens"),
        (model_files("CLIPModel", text_config={}), r"\(CLIPModel\) takes text together with pictures"),
        (model_files("VideoMAEModel", num_frames=16), "takes videos"),
        (model_files("DetrForSegmentation", is_encoder_decoder=True), "has a head that litepick does not know"),
        (model_files("RTDetrForObjectDetection", model_type="rt_detr", use_focal_loss=False), "scores its boxes in a"),
        (model_files("NewForObjectDetection", model_type="new"), "scores its boxes in a way that litepick does not"),
        (model_files(quantization_config={"bits": 4}), "another tool has quantized"),
        ({"adapter_config.json": b"{}"}, "is a PEFT adapter"),
        ({"config.json": b'{"lr": 1}'}, "has no config.json of transformers or timm"),
        (model_files(files={"config.json": b'{"model_type": '}), r"config\.json of m is damaged"),
        (model_files(files={"config.json": b"[]"}), "does not hold a dict"),
        (model_files(files={"model.safetensors": LFS_POINTER}), "Git LFS pointer"),
        (model_files(files={"model.safetensors": None}), "has no PyTorch weights"),
        (model_files(files={"model.safetensors": None, "model.onnx": b"x"}), r"Give its file model\.onnx"),
        (sentence_model("SpladePooling"), "the modules Transformer, SpladePooling"),
        (sentence_model("Pooling", "LSTM"), "the modules Transformer, Pooling, LSTM"),
        (sentence_model("Pooling", pooling={}), "no known way of pooling"),
        (
            sentence_model(
                "Pooling",
                pooling={**MEAN, "include_prompt": False},
                config_sentence_transformers={"prompts": {"query": "query: "}},
            ),
            "a prompt that its pooling leaves out",
        ),
    ],
)
def test_what_cannot_ship_is_refused_by_name(plan, files, message):
    with pytest.raises(ModelError, match=message):
        plan(files)


def test_the_size_limit_counts_16_bit_weights_as_float32(plan, monkeypatch):
    monkeypatch.setattr("litepick.sources.hub.plan.MAX_FLOAT_BYTES", len(WEIGHTS))
    assert plan(model_files()).weight_files == ["model.safetensors"]
    with pytest.raises(ModelError, match="of weights in float32"):
        plan(model_files(torch_dtype="bfloat16"))


@pytest.mark.parametrize(
    ("files", "description"),
    [
        (model_files(auto_map={"AutoModel": "mine.Model"}), "the code that config.json names"),
        (model_files(_attn_implementation_internal="someone/kernel"), "the code that config.json names"),
        (model_files(files={"tokenizer_config.json": {"auto_map": ["a.B"]}}), "that tokenizer_config.json names"),
        (model_files(files={"model.safetensors": None, "pytorch_model.bin": WEIGHTS}), "the pickle pytorch_model.bin"),
    ],
)
def test_code_and_pickles_need_the_users_trust(plan, files, description):
    plan(files).require_consent("m", ModelSettings(allow_stored_code=True))
    with pytest.raises(ModelError, match=f"{description}.*model.allow_stored_code=true"):
        plan(files).require_consent("m", ModelSettings())


@pytest.mark.parametrize(
    ("config", "auto_class"),
    [
        ({}, "AutoModelForCausalLM"),
        ({"is_encoder_decoder": True}, "AutoModelForSeq2SeqLM"),
        ({"is_encoder_decoder": True, "num_mel_bins": 80}, "AutoModelForSpeechSeq2Seq"),
    ],
)
def test_a_generator_that_names_no_class_is_known_by_its_generation_config(plan, config, auto_class):
    chosen = plan(model_files(files={"generation_config.json": {}}, architectures=None, **config))
    assert (chosen.task, chosen.architecture, chosen.auto_class) == ("generation", "", auto_class)


@pytest.mark.parametrize(
    ("rules", "description"),
    [
        ({"do_sample": True, "temperature": 0.7}, "do_sample=True"),
        ({"num_beams": 4, "no_repeat_ngram_size": 3}, "num_beams=4 and no_repeat_ngram_size=3"),
        ({"stop_strings": ["END"]}, r"stop_strings=\['END'\]"),
        ({"bad_words_ids": [[5], [6, 7]]}, "bad_words_ids of several tokens"),
    ],
)
def test_decoding_that_is_not_greedy_needs_the_users_consent(plan, rules, description):
    chosen = plan(model_files("LlamaForCausalLM", {"generation_config.json": rules}))
    chosen.require_consent("m", ModelSettings(greedy=True))
    with pytest.raises(ModelError, match=f"decoded with {description}, .*LiteRT-LM.*model.greedy=true"):
        chosen.require_consent("m", ModelSettings())


def test_the_generation_config_overrides_an_older_config(plan):
    assert plan(model_files("GPT2LMHeadModel", num_beams=2)).beyond_greedy == ["num_beams=2"]
    rules = {"num_beams": 1, "temperature": 0.7, "repetition_penalty": 1, "bad_words_ids": [[5]], "stop_strings": []}
    assert plan({"generation_config.json": json.dumps(rules).encode()}).beyond_greedy == []


def test_a_generator_with_no_tokenizer_needs_the_users(plan):
    chosen = plan(model_files("GPT2LMHeadModel", {"vocab.txt": None}))
    chosen.require_consent("m", ModelSettings(tokenizer="tokenizer.json"))
    with pytest.raises(ModelError, match=r"has no tokenizer.*model\.tokenizer"):
        chosen.require_consent("m", ModelSettings())


def test_weights_in_several_files_are_all_needed(plan):
    index = {"model.safetensors.index.json": {"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}}}
    files = model_files(files={"model.safetensors": None, "1.safetensors": WEIGHTS, **index})
    with pytest.raises(ModelError, match=r"names 2\.safetensors, which the model lacks"):
        plan(files)
    assert plan({"2.safetensors": WEIGHTS}).files == sorted([*files, "2.safetensors"])


def test_the_modules_of_sentence_transformers_are_read(plan):
    files = sentence_model(
        "Pooling",
        "Dense",
        "Normalize",
        pooling={**MEAN, "pooling_mode_cls_token": True},
        sentence_bert_config={"max_seq_length": 96, "do_lower_case": True},
        config_sentence_transformers={"prompts": {"a": "A: ", "b": "B: ", "c": ""}, "default_prompt_name": "a"},
    )
    chosen = plan(files)
    sentence = chosen.sentence
    assert chosen.files == sorted(files)
    assert (sentence.pooling_modes, sentence.max_length, sentence.lower_case) == (["cls", "mean"], 96, True)
    assert [step.kind for step in sentence.after_pooling] == ["Dense", "Normalize"]
    assert (sentence.prompt, sentence.optional_prompts) == ("A: ", {"b": "B: "})


@pytest.mark.parametrize(
    ("model_type", "form"), [("yolos", "detr"), ("conditional_detr", "detr_sigmoid"), ("rt_detr", "detr_sigmoid")]
)
def test_a_detectors_form_follows_from_its_type(plan, model_type, form):
    assert plan(model_files("AnyForObjectDetection", model_type=model_type)).detector_form == form


def test_a_backbone_from_timm_needs_that_extra(plan):
    assert plan(model_files("DetrForObjectDetection", model_type="detr", backbone="resnet50")).extra == "timm"
    assert plan(model_files()).extra == "torch"


def test_a_folder_that_keras_saved_is_left_to_keras(tmp_path):
    assert hub.recognizes(write_files(tmp_path, {"config.json": b"{}"}))
    assert not hub.recognizes(write_files(tmp_path, {"metadata.json": b"{}"}))
