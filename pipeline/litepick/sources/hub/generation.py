"""Tells from its configuration whether a model writes text, and whether litepick can decode it as its library does."""

import re
from typing import Any

from litepick.core.errors import ModelError
from litepick.sources.json_tree import mappings_in

USE_LITERT_LM = "LiteRT-LM is made for that."

_GENERATIVE = re.compile(
    r"ForCausalLM|LMHead|ForConditionalGeneration|EncoderDecoderModel|ForSpeechToText|ForTextToSpeech|MarianMTModel"
)
_PLAIN_ATTENTION = {"full_attention", "sliding_attention"}
_RECURRENT_SETTINGS = ("state_size", "conv_kernel", "mamba_d_state", "conv_L_cache", "attention_hidden_size")
_CHANGING_ROPE = ("dynamic", "longrope")
_EXPERT_COUNTS = ("num_experts", "num_local_experts", "n_routed_experts", "moe_num_experts")
# The settings of a generation config that greedy decoding does not follow, each with the value that turns it off.
NOT_GREEDY: dict[str, Any] = {
    "do_sample": False,
    "num_beams": 1,
    "penalty_alpha": None,
    "repetition_penalty": 1.0,
    "encoder_repetition_penalty": 1.0,
    "no_repeat_ngram_size": 0,
    "encoder_no_repeat_ngram_size": 0,
    "min_length": 0,
    "min_new_tokens": 0,
    "sequence_bias": None,
    "exponential_decay_length_penalty": None,
    "guidance_scale": 1.0,
    "dola_layers": None,
    "force_words_ids": None,
    "stop_strings": None,
    "token_healing": False,
    "watermarking_config": None,
    "return_timestamps": False,
    # With these, Whisper drops a text that it doubts, or tries again.
    "no_speech_threshold": None,
    "logprob_threshold": None,
    "compression_ratio_threshold": None,
}


def is_generative(architecture: str) -> bool:
    return bool(_GENERATIVE.search(architecture))


def require_text_generator(config: dict[str, Any], architecture: str, subject: str) -> None:
    """Refuses a generative model whose inputs, outputs or cache are not those that litepick's loop handles."""
    if "ForTextToSpeech" in architecture or "audio_encoder" in config:
        raise ModelError(f"{subject} makes sound, and litepick ships only generators that write text.")
    if "Vision" in architecture or config.keys() & {"vision_config", "audio_config"}:
        raise ModelError(
            f"{subject} reads pictures, or sound together with text. litepick ships generators that read either a "
            f"recording or a text. {USE_LITERT_LM}"
        )
    if set(config.get("layer_types") or ()) - _PLAIN_ATTENTION or any(map(config.get, _RECURRENT_SETTINGS)):
        raise ModelError(
            f"{subject} has layers whose state is not a cache of keys and values, which litepick cannot export. "
            f"{USE_LITERT_LM}"
        )
    if any(entry.get("rope_type", entry.get("type")) in _CHANGING_ROPE for entry in mappings_in(config)):
        raise ModelError(
            f"{subject} rescales its positions as the text grows, which litepick cannot export. {USE_LITERT_LM}"
        )
    if any(config.get(name) not in (None, 0, 1) for name in _EXPERT_COUNTS):
        raise ModelError(f"{subject} is a mixture of experts, which litepick cannot export. Choose a dense model.")


def settings_beyond_greedy(config: dict[str, Any]) -> list[str]:
    """Returns each setting of a generation config that makes the library's text differ from the greedy one."""
    settings = [f"{name}={config[name]}" for name, off in NOT_GREEDY.items() if config.get(name) not in (None, off, [])]
    # A word of one token is simply never chosen.
    if any(isinstance(word, list) and len(word) > 1 for word in config.get("bad_words_ids") or ()):
        settings.append("bad_words_ids of several tokens")
    return settings
