"""Presents a generative model of transformers as a `SourceModel`, which stands for its first entry point."""

from pathlib import Path

from litepick.config.model import ModelSettings
from litepick.core.errors import ModelError
from litepick.records.generation import DECODE
from litepick.records.rows import Row
from litepick.records.source import TensorSpec
from litepick.sources.extensions.tokenizer import with_tokenizer_file
from litepick.sources.hub.chat_template import MESSAGES, end_of_turn_warnings, with_chat_template
from litepick.sources.hub.model import HubModel
from litepick.sources.hub.plan import Plan
from litepick.sources.origin import Origin
from litepick.tflite.joining import join
from litepick.tflite.reader import read_graph
from litepick.tflite.rescaled_weights import share_rescaled_weights
from litepick.tflite.variables import keep_in_variables
from litepick.tflite.writer import save_graph

_CACHE, _NEXT = "cache_", "next_"  # the export's input `cache_keys_0` is fed by its output `next_cache_keys_0`
_NO_END_TOKEN = (
    "The model's config names no token that ends a text, so every text runs to model.max_tokens. "
    "Set eos_token_id in generation_config.json."
)
_PADDED_SOUND = (
    "The model takes sound of any length, and its file takes one length, to which shorter recordings are padded with "
    "silence. Silence can change the text, and the source is judged on padded recordings too. Check the word error."
)


class HubGenerator(HubModel):
    def __init__(self, origin: Origin, settings: ModelSettings, plan: Plan) -> None:
        super().__init__(origin, settings, plan)
        label, tokenizer, decoding = origin.label, self.card.tokenizer, self.card.decoding
        assert tokenizer and decoding
        if settings.tokenizer:
            tokenizer = with_tokenizer_file(tokenizer, Path(settings.tokenizer))
        if not tokenizer.content:
            raise ModelError(
                f"{label} has a tokenizer that exists only as Python code, which no app could run. "
                "Set model.tokenizer to a tokenizer.json that gives the same tokens."
            )
        self.warnings += [] if decoding.end_tokens else [_NO_END_TOKEN]
        if self.card.feature_extractor and -1 in self.inputs[0].shape:
            self.warnings.append(_PADDED_SOUND)
        failure = f"The chat template of {label} fails on a chat with no system message"
        if chats := self._call(failure, "Save the model with a template that allows one", "render_chats", MESSAGES):
            prompts, after_answer = chats
            self.warnings += end_of_turn_warnings(tokenizer.content, after_answer, decoding.end_tokens)
            tokenizer = tokenizer.model_copy(update={"content": with_chat_template(tokenizer.content, prompts, label)})
        self.card = self.card.model_copy(update={"tokenizer": tokenizer})

    def write_float(self, inputs: list[TensorSpec], scratch: Path, path: Path) -> None:
        """Writes both entry points into one file."""
        warnings = self.warnings
        files = {self.signature: scratch / "first.tflite", DECODE: scratch / "decode.tflite"}
        super().write_float(inputs, scratch, files[self.signature])
        decode = self._export("export_decode", {spec.name: spec.shape for spec in inputs}, scratch)
        decode.write_float(decode.inputs, scratch, files[DECODE])
        graph = join({key: read_graph(file) for key, file in files.items()})
        share_rescaled_weights(graph)
        caches = [name for name in graph.signatures[DECODE].inputs if name.startswith(_CACHE)]
        keep_in_variables(graph, DECODE, {name: _NEXT + name for name in caches})
        save_graph(graph, path)
        self.warnings = warnings  # those of the export are about the types of tensors that only the loaders see

    def generate(self, row: Row, max_tokens: int) -> Row:
        return self._call_on_row("generate", row, max_tokens)
