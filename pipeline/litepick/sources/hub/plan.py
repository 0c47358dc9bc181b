"""Decides how a model is loaded and which of its files that takes, from its configuration and its list of files.

No weights are read and no library is imported, so a model that litepick cannot ship is refused in seconds.
"""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from litepick.config.model import ModelSettings
from litepick.core.errors import ModelError
from litepick.core.model_files import check_model_files
from litepick.core.model_formats import EXPORT_PT2
from litepick.core.wording import listed
from litepick.sources.hub.contents import Contents
from litepick.sources.hub.generation import USE_LITERT_LM, settings_beyond_greedy
from litepick.sources.hub.sentence_modules import SentenceModules, read_modules
from litepick.sources.hub.tasks import Task, architecture_of, detector_form, task_of
from litepick.sources.json_tree import mappings_in

MAX_FLOAT_BYTES = 2**31  # the most that a .tflite can hold

# In order of preference. Weights that are split into several files have an index, with this name and `.index.json`.
_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
_HALF_TYPES = ("float16", "bfloat16")
_OTHER_MODEL_SUFFIXES = (".onnx", ".tflite", ".keras", ".pt2")
_PROCESSOR_CONFIGS = ("preprocessor_config.json", "processor_config.json")
_TOKENIZER_CONFIGS = ("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json")
_GENERATION_CONFIG, _CHAT_TEMPLATE = "generation_config.json", "chat_template.jinja"
_SENTENCE_CONFIGS = ("modules.json", "config_sentence_transformers.json")
_VOCABULARY = re.compile(r"tokenizer\.json|vocab\.(txt|json)|merges\.txt|bpe\.codes|[\w.-]+\.(model|spm)")


@dataclass(frozen=True)
class Plan:
    library: Literal["timm", "transformers"]
    task: Task
    folder: str  # that of config.json: empty, or a path in the model's folder that ends in a slash
    architecture: str  # the class of transformers that loads the model, or empty to use `auto_class`
    auto_class: str
    detector_form: str | None
    needs_timm: bool  # transformers takes some backbones from timm
    has_tokenizer: bool
    has_processor: bool
    sentence: SentenceModules | None
    weight_files: list[str]
    files: list[str]  # all that loading needs, with the weights
    stored_code: list[str]  # describes each piece of the model's own code, and each pickle
    beyond_greedy: list[str]  # the settings of a generator's config that ask for more than greedy decoding

    @property
    def libraries(self) -> tuple[str, ...]:
        """The libraries that loading needs, besides PyTorch."""
        return tuple(dict.fromkeys([self.library, *(["timm", "torchvision"] if self.needs_timm else [])]))

    @property
    def extra(self) -> str:
        """The extra of litepick that installs them."""
        return "timm" if self.needs_timm else "torch"

    @property
    def lacks_tokenizer(self) -> bool:
        """Whether the model writes tokens, and brings nothing to read them with."""
        return self.task == "generation" and not self.has_tokenizer

    def require_consent(self, label: str, settings: ModelSettings) -> None:
        """Refuses a model that is usable only with a setting that the user has not made."""
        if self.beyond_greedy and not settings.greedy:
            raise ModelError(
                f"{label} is meant to be decoded with {listed(self.beyond_greedy)}, and litepick's loaders always take "
                f"the likeliest token. {USE_LITERT_LM} To ship the model with greedy decoding, set model.greedy=true."
            )
        if self.lacks_tokenizer and not settings.tokenizer:
            raise ModelError(
                f"{label} writes tokens, and has no tokenizer to read them with. Save that in its folder too, or set "
                "model.tokenizer to its tokenizer.json."
            )
        if self.stored_code and not settings.allow_stored_code:
            raise ModelError(
                f"{label} would run code that it holds or names: {listed(self.stored_code)}. Choose a model with "
                "safetensors weights and no code or, if you trust this one, set model.allow_stored_code=true."
            )


def plan_for_folder(folder: Path, label: str) -> Plan:
    plan = plan_for(Contents.of_folder(folder, label))
    check_model_files(folder, [folder / name for name in plan.weight_files])
    return plan


def plan_for(contents: Contents) -> Plan:
    """Raises `ModelError` for a model that no setting would make usable."""
    label, sentence = contents.label, read_modules(contents)
    folder = sentence.folder if sentence else ""
    config = _model_config(contents, folder)
    is_timm = "architecture" in config and "model_type" not in config
    task: Task
    if is_timm:
        task, auto_class = "classes", ""  # the loaded model shows whether it has a classifier
    elif sentence:
        task, auto_class = "sentence_embedding", "AutoModel"
    else:
        task, auto_class = task_of(config, label, has_generation_config=_GENERATION_CONFIG in contents.sizes)
    architecture = architecture_of(config)
    # sentence-transformers drops any head that the model was saved with, and takes only the encoder of a T5.
    if "auto_map" in config or (sentence and not architecture.endswith("EncoderModel")):
        architecture = ""

    weights = _weight_files(contents, folder)
    is_half, is_generator = (config.get("dtype") or config.get("torch_dtype")) in _HALF_TYPES, task == "generation"
    check_size(contents, weights, is_half=is_half, is_generator=is_generator)
    for step in sentence.after_pooling if sentence else ():
        weights += _weight_files(contents, step.folder) if step.kind == "Dense" else []
    beside = [name.removeprefix(folder) for name in contents.sizes if name.startswith(folder)]
    vocabularies = [name for name in beside if _VOCABULARY.fullmatch(name)]
    configs = [folder + name for name in ("config.json", *_PROCESSOR_CONFIGS, *_TOKENIZER_CONFIGS)]
    code = [f"the code that {name} names" for name in configs if _names_code(contents.read_json(name, {}))]
    files = {*configs, *weights, *(folder + name for name in vocabularies)}
    files |= {f"{folder}{name}.index.json" for name in _WEIGHT_FILES if Path(name).suffix == Path(weights[0]).suffix}
    files |= {*_SENTENCE_CONFIGS, *sentence.config_files} if sentence else set()
    files |= {name for name in contents.sizes if code and name.endswith(".py")}
    files |= {_GENERATION_CONFIG, _CHAT_TEMPLATE} if is_generator else set()
    return Plan(
        library="timm" if is_timm else "transformers",
        task=task,
        folder=folder,
        architecture=architecture,
        auto_class=auto_class,
        detector_form=detector_form(config),
        needs_timm=is_timm or _has_timm_backbone(config),
        has_tokenizer=bool(vocabularies),
        has_processor=any(name in beside for name in _PROCESSOR_CONFIGS),
        sentence=sentence,
        weight_files=weights,
        files=sorted(files & contents.sizes.keys()),
        stored_code=code + [f"the pickle {name}" for name in weights if not name.endswith(".safetensors")],
        # An older model has these settings in its config.json.
        beyond_greedy=settings_beyond_greedy(contents.read_json(_GENERATION_CONFIG, config)) if is_generator else [],
    )


def _model_config(contents: Contents, folder: str) -> dict[str, Any]:
    label, config = contents.label, contents.read_json(f"{folder}config.json", {})
    if "adapter_config.json" in contents.sizes:
        raise ModelError(
            f"{label} is a PEFT adapter, not a whole model. Merge it into its base model with `merge_and_unload()`, "
            "save that with `save_pretrained`, and give that folder."
        )
    if "model_index.json" in contents.sizes:
        raise ModelError(f"{label} is a diffusers pipeline, which is a generative model that litepick does not ship.")
    if not config.keys() & {"model_type", "architecture"}:
        raise ModelError(
            f"{label} has no config.json of transformers or timm. {_other_model_advice(contents) or EXPORT_PT2}"
        )
    if config.get("quantization_config"):
        raise ModelError(
            f"{label} has weights that another tool has quantized. Give the float model that they came from, "
            "and litepick will quantize that."
        )
    return config


def _has_timm_backbone(config: dict[str, Any]) -> bool:
    if config.get("backbone") and config.get("use_timm_backbone", True):
        return True
    return any(str(entry.get("model_type")).startswith("timm_") for entry in mappings_in(config))


def _weight_files(contents: Contents, folder: str) -> list[str]:
    for name in (folder + name for name in _WEIGHT_FILES):
        if name in contents.sizes:
            return [name]
        index = f"{name}.index.json"
        if weight_map := contents.read_json(index, {}).get("weight_map"):
            parts = sorted({f"{folder}{part}" for part in weight_map.values()})
            if missing := [part for part in parts if part not in contents.sizes]:
                raise contents.damaged(index, f"it names {listed(missing)}, which the model lacks")
            return parts
    next_step = _other_model_advice(contents) or "Load it in its library, and save it with `save_pretrained`."
    raise ModelError(f"{contents.label} has no PyTorch weights in {folder}{' or '.join(_WEIGHT_FILES)}. {next_step}")


def _other_model_advice(contents: Contents) -> str | None:
    files = [name for name in contents.sizes if name.endswith(_OTHER_MODEL_SUFFIXES)]
    return f"Give its file {min(files, key=len)} instead." if files else None


def check_size(contents: Contents, weights: list[str], *, is_half: bool = False, is_generator: bool = False) -> None:
    float_bytes = sum(contents.sizes[name] for name in weights) * (2 if is_half else 1)
    if float_bytes > MAX_FLOAT_BYTES:
        raise ModelError(
            f"{contents.label} has {float_bytes / 2**30:.1f} GB of weights in float32, and a .tflite holds at most "
            f"{MAX_FLOAT_BYTES >> 30} GB. Choose a smaller model{', or use LiteRT-LM' if is_generator else ''}."
        )


def _names_code(config: dict[str, Any]) -> bool:
    # Besides the classes in `auto_map`, transformers runs a kernel that is given as the name of a repository.
    settings = [setting for entry in mappings_in(config) for setting in entry.items()]
    return any(
        value and (key == "auto_map" or ("implementation" in key and "/" in str(value))) for key, value in settings
    )
