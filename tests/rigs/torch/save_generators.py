"""Saves tiny seeded models that write text, each with the tokens that its library writes for a few inputs.

Usage: python save_generators.py FOLDER. It runs in the environment that has PyTorch.
"""

import io
import json
import string
import sys
from pathlib import Path

import numpy as np
import sentencepiece
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

MAX_TOKENS, POSITIONS = 16, 48
SENTENCE = "the old cat sat on a warm mat and saw three red birds fly over the green hill to find some rain"
PROMPTS = ["a", "red birds fly", "the cat saw a green hill and some rain", " ".join([SENTENCE] * 3)]
PAD, START, END = range(3)
SPECIAL_TOKENS = ["<pad>", "<s>", "</s>", "<|end|>", "<unk>"]
SPEECH_TOKENS = ["<|en|>", "<|de|>", "<|fr|>", "<|translate|>", "<|transcribe|>", "<|notimestamps|>"]
VOCABULARY_SIZE = 320
TOKENS = {"vocab_size": VOCABULARY_SIZE, "pad_token_id": PAD, "bos_token_id": START, "eos_token_id": END}
DECODER = {
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": POSITIONS,
}
GROUPED = {**DECODER, "num_key_value_heads": 2, "head_dim": 16}
T5 = {"d_model": 64, "d_kv": 8, "d_ff": 96, "num_layers": 2, "num_heads": 4, "decoder_start_token_id": PAD}
BOTH_HALVES = {"d_model": 64} | {
    f"{half}_{name}": size
    for half in ("encoder", "decoder")
    for name, size in (("layers", 2), ("attention_heads", 4), ("ffn_dim", 96))
}
CHAT = "{{ bos_token }}user\n{{ messages[0].content }}<|end|>{% if add_generation_prompt %}model\n{% endif %}"
CHAT += "{% for message in messages[1:] %}model\n{{ message.content }}<|end|>\n{% endfor %}"


def make_tokenizer(template="$A", *, chat=None, last_tokens=()):
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder, alphabet = decoders.ByteLevel(), pre_tokenizers.ByteLevel.alphabet()
    size = VOCABULARY_SIZE - len(last_tokens)
    trainer = trainers.BpeTrainer(
        vocab_size=size, special_tokens=SPECIAL_TOKENS, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator([SENTENCE], trainer)
    tokenizer.add_tokens([f"word{number}" for number in range(tokenizer.get_vocab_size(), size)])
    tokenizer.add_special_tokens(list(last_tokens))
    tokenizer.post_processor = processors.TemplateProcessing(template, special_tokens=[("<s>", START), ("</s>", END)])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, pad_token="<pad>", bos_token="<s>", eos_token="</s>", chat_template=chat
    )


def write_pieces(folder, kind):
    """Returns the files of a tokenizer that transformers has only as Python code.

    They are a SentencePiece model for each of two languages, and a vocabulary that gives other ids to their pieces.
    """
    folder.mkdir(parents=True, exist_ok=True)
    tokens = [*SPECIAL_TOKENS, ">>fra<<"]
    for side, text in (("target", SENTENCE[::-1]), ("source", SENTENCE)):
        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter([text, text[4:], " ".join(string.printable)]),
            model_writer=model,
            model_type=kind,
            vocab_size=140,
            hard_vocab_limit=False,
            minloglevel=2,
        )
        (folder / f"{side}.spm").write_bytes(model.getvalue())
        processor = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
        tokens += processor.id_to_piece(list(range(len(processor))))
    (folder / "vocab.json").write_text(json.dumps({token: id_ for id_, token in enumerate(dict.fromkeys(tokens))}))
    return [str(folder / name) for name in ("source.spm", "target.spm", "vocab.json")]


def make_model(architecture, generation=None, **config):
    """The library's own initial weights are so small that a model repeats one token, whatever its cache holds."""
    model_class = getattr(transformers, architecture)
    torch.manual_seed(0)
    model = model_class(model_class.config_class(**TOKENS | config)).eval()
    with torch.no_grad():
        for name, weights in model.named_parameters():
            if weights.ndim == 1:
                weights += 0.1 * torch.randn_like(weights)
            elif "relative_attention_bias" in name:
                weights.normal_()
            else:
                is_table = len(weights) == VOCABULARY_SIZE
                weights.normal_(std=0.1 if is_table else 1.6 / max(weights[0].numel(), 64) ** 0.5)
    for name, value in {"forced_eos_token_id": None, **(generation or {})}.items():
        setattr(model.generation_config, name, value)
    model.generation_config._from_model_config = False
    return model


def save_text_model(folder, model, tokenizer, prompts=PROMPTS, **options):
    """A prompt is cut to the longest that the model has positions for. `options` are for `generate`."""
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    model, cases = type(model).from_pretrained(folder, dtype=torch.float32), []
    for prompt in prompts:
        while len(ids := prompt_ids(tokenizer, prompt)) > POSITIONS - MAX_TOKENS:
            prompt = prompt[:-1].rstrip()
        inputs = {"input_ids": torch.tensor([ids]), "attention_mask": torch.ones(1, len(ids), dtype=torch.int64)}
        written = model.generate(**inputs, max_new_tokens=MAX_TOKENS, return_dict_in_generate=False, **options)[0]
        tokens = written[1 if model.config.is_encoder_decoder else len(ids) :]
        cases.append({"prompt": prompt, "ids": ids, "tokens": tokens.tolist()})
    (folder / "expected.json").write_text(json.dumps(cases))


def prompt_ids(tokenizer, prompt):
    if not tokenizer.chat_template:
        return tokenizer.encode(prompt)
    chat = [{"role": "user", "content": prompt}]
    return tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=False)


def make_whisper(generation):
    sizes = {"num_mel_bins": 80, "max_source_positions": 50, "max_target_positions": POSITIONS}
    rules = {"suppress_tokens": list(range(20, 120)), "begin_suppress_tokens": list(range(120, 220))}
    return make_model(
        "WhisperForConditionalGeneration", rules | generation, **BOTH_HALVES, **sizes, decoder_start_token_id=START
    )


def multilingual():
    """Returns the fields of the generation config that a multilingual Whisper has."""
    ids = {token: number for number, token in enumerate(SPEECH_TOKENS, VOCABULARY_SIZE - len(SPEECH_TOKENS))}
    return {
        "is_multilingual": True,
        "lang_to_id": {token: ids[token] for token in SPEECH_TOKENS[:3]},
        "task_to_id": {task: ids[f"<|{task}|>"] for task in ("translate", "transcribe")},
        "no_timestamps_token_id": ids["<|notimestamps|>"],
        "forced_decoder_ids": [[1, None], [2, ids["<|transcribe|>"]]],
    }


def save_speech_model(folder, model, **options):
    """The model hears one second at a time."""
    extractor = transformers.WhisperFeatureExtractor(chunk_length=1)
    for part in (model, extractor, make_tokenizer(last_tokens=SPEECH_TOKENS)):
        part.save_pretrained(folder)
    model, cases = type(model).from_pretrained(folder), []
    for pitch, length in ((200, 16000), (900, 9000), (3000, 2000)):
        waveform = np.sin(2 * np.pi * pitch * (np.arange(length) / 16000) ** 1.5, dtype=np.float32) / 2
        inputs = extractor(waveform, sampling_rate=16000, return_tensors="pt")
        written = model.generate(**inputs, max_new_tokens=MAX_TOKENS, force_unique_generate_call=True, **options)
        cases.append({"waveform": waveform.tolist(), "tokens": written[0, 1:].tolist()})
    (folder / "expected.json").write_text(json.dumps(cases))


def save_models_that_continue_a_prompt(folder):
    plain, chat = make_tokenizer(), make_tokenizer("<s> $A", chat=CHAT)
    rules = {"eos_token_id": [END, *range(40, 60)], "return_dict_in_generate": True}
    llama = make_model("LlamaForCausalLM", rules, **GROUPED).to(torch.bfloat16)
    save_text_model(folder / "llama", llama, chat)

    windows = {"sliding_window": 6, "layer_types": ["sliding_attention", "full_attention"]}
    gemma = make_model(
        "Gemma3ForCausalLM", **GROUPED | {"num_key_value_heads": 1}, **windows, tie_word_embeddings=False
    )
    save_text_model(folder / "gemma_with_one_key_head", gemma, plain)

    windows = {"window_size": 6, "attention_types": [[["global", "local"], 1]], "num_layers": 2}
    save_text_model(folder / "gpt_neo", make_model("GPTNeoForCausalLM", **DECODER, **windows), plain)

    rules = {"do_sample": True, "repetition_penalty": 2.0}
    gpt2 = make_model("GPT2LMHeadModel", rules, n_embd=64, n_layer=2, n_head=4, n_positions=POSITIONS)
    save_text_model(folder / "gpt2", gpt2, plain, do_sample=False, repetition_penalty=1.0)

    save_text_model(folder / "bart_decoder", make_model("BartForCausalLM", **BOTH_HALVES), plain)
    save_text_model(folder / "no_cache", make_model("OpenAIGPTLMHeadModel", n_embd=64, n_layer=1, n_head=4), plain)


def save_models_with_an_encoder(folder):
    save_text_model(folder / "t5", make_model("T5ForConditionalGeneration", **T5), make_tokenizer("$A </s>"))

    rules = {"forced_bos_token_id": 7, "bad_words_ids": [[token] for token in range(100, 300)]}
    sizes = {**BOTH_HALVES, "decoder_vocab_size": VOCABULARY_SIZE, "decoder_start_token_id": PAD}
    marian = make_model("MarianMTModel", rules, **sizes, max_position_embeddings=POSITIONS)
    tokenizer = transformers.MarianTokenizer(*write_pieces(folder / "pieces", "unigram"))
    save_text_model(folder / "marian", marian, tokenizer, [*PROMPTS, ">>fra<< a cat"])

    pieces, _, vocabulary = write_pieces(folder / "pieces", "bpe")
    m2m = make_model("M2M100ForConditionalGeneration", **BOTH_HALVES)
    save_text_model(folder / "m2m", m2m, transformers.M2M100Tokenizer(vocabulary, pieces, src_lang="de"))

    save_speech_model(folder / "whisper", make_whisper(multilingual()))
    save_speech_model(folder / "whisper_in_german", make_whisper(multilingual()), language="de")
    english = {"is_multilingual": False, "no_timestamps_token_id": multilingual()["no_timestamps_token_id"]}
    save_speech_model(folder / "english_whisper", make_whisper(english))
    save_speech_model(folder / "old_whisper", make_whisper({"forced_decoder_ids": [[1, 314], [2, 318]]}))


if __name__ == "__main__":
    save_models_that_continue_a_prompt(Path(sys.argv[1]))
    save_models_with_an_encoder(Path(sys.argv[1]))
