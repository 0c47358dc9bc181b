"""Reads the steps that sentence-transformers takes before and after its transformer."""

from typing import Any, NamedTuple

from litepick.core.errors import ModelError
from litepick.core.model_formats import EXPORT_PT2
from litepick.sources.hub.contents import Contents

# Older releases save a flag for each mode. If several are set, the vectors are joined in this order.
_POOLING_FLAGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
_STEPS_AFTER_POOLING = ("Dense", "Normalize")
_POOLED_FEATURE = "sentence_embedding"
_TRANSFORMER_CONFIGS = [
    f"sentence_{family}_config.json"
    for family in ("bert", "roberta", "distilbert", "camembert", "albert", "xlm-roberta", "xlnet")
]


class Step(NamedTuple):
    kind: str  # the name of the module's class
    folder: str  # empty, or a path in the model's folder that ends in a slash
    config: dict[str, Any]


class SentenceModules(NamedTuple):
    folder: str  # the transformer's, written as in `Step`
    pooling_modes: list[str]
    after_pooling: list[Step]
    max_length: int | None
    lower_case: bool
    prompt: str  # the library puts this before every text
    optional_prompts: dict[str, str]  # by name; the library uses one only when it is asked to
    kept_dimensions: int | None  # the embedding is cut to this length
    config_files: list[str]


def read_modules(contents: Contents) -> SentenceModules | None:
    """Returns None unless the model is one of sentence-transformers with steps after its transformer."""
    steps = [_step(entry, contents) for entry in contents.read_json("modules.json", [])]
    steps = [step for step in steps if step.kind != "Dropout"]
    kinds = [step.kind for step in steps]
    if kinds in ([], ["Transformer"]):
        return None
    if kinds[:2] != ["Transformer", "Pooling"] or not all(map(_only_changes_the_embedding, steps[2:])):
        raise _unsupported(contents, f"the modules {', '.join(kinds)}")
    transformer, pooling, *after_pooling = steps
    names = [transformer.folder + name for name in _TRANSFORMER_CONFIGS if transformer.folder + name in contents.sizes]
    settings = contents.read_json(names[0], {}) if names else {}
    if settings.get("processing_kwargs") or "message" in settings.get("modality_config", {}):
        raise _unsupported(contents, "its own way of preparing texts")
    overall = contents.read_json("config_sentence_transformers.json", {})
    prompts = {name: text for name, text in (overall.get("prompts") or {}).items() if text}
    prompt = prompts.pop(overall.get("default_prompt_name"), "")
    if (prompt or prompts) and not pooling.config.get("include_prompt", True):
        raise _unsupported(contents, "a prompt that its pooling leaves out")
    modes = pooling.config.get("pooling_mode") or [
        mode for flag, mode in _POOLING_FLAGS.items() if pooling.config.get(flag)
    ]
    modes = [modes] if isinstance(modes, str) else modes
    if not modes or not set(modes) <= set(_POOLING_FLAGS.values()):
        raise contents.damaged(f"{pooling.folder}config.json", "it names no known way of pooling")
    return SentenceModules(
        folder=transformer.folder,
        pooling_modes=modes,
        after_pooling=after_pooling,
        max_length=settings.get("max_seq_length"),
        lower_case=bool(settings.get("do_lower_case")),
        prompt=prompt,
        optional_prompts=prompts,
        kept_dimensions=overall.get("truncate_dim"),
        config_files=[*names[:1], *(f"{step.folder}config.json" for step in steps)],
    )


def _step(entry: Any, contents: Contents) -> Step:
    if not isinstance(entry, dict) or not all(isinstance(entry.get(key), str) for key in ("type", "path")):
        raise contents.damaged("modules.json", "a module has no type or no path")
    folder = f"{entry['path']}/" if entry["path"] else ""
    is_built_in = entry["type"].startswith("sentence_transformers.")
    kind = entry["type"].rpartition(".")[2] if is_built_in else entry["type"]
    return Step(kind, folder, contents.read_json(f"{folder}config.json", {}))


def _only_changes_the_embedding(step: Step) -> bool:
    features = {step.config.get(key) or _POOLED_FEATURE for key in ("module_input_name", "module_output_name")}
    return step.kind in _STEPS_AFTER_POOLING and features == {_POOLED_FEATURE} and not step.config.get("use_residual")


def _unsupported(contents: Contents, what: str) -> ModelError:
    return ModelError(
        f"{contents.label} is a sentence-transformers model with {what}, so litepick cannot export it by itself. "
        f"{EXPORT_PT2}"
    )
