"""Checks a text model's tokenizer against the model and its samples, and says how the app's texts become inputs."""

import itertools
from collections.abc import Callable

import numpy as np

from litepick.config.model import ModelSettings
from litepick.config.samples import SampleSettings
from litepick.core.errors import ConfigError, ModelError, SampleError
from litepick.core.layout import EntryPointFolder
from litepick.core.terminal import say
from litepick.prepare.embedding import with_embedding
from litepick.records.card import ModelCard, TokenizerCard
from litepick.records.rows import Row, Rows
from litepick.records.source import EntryPoint, TensorSpec
from litepick.records.text import Text
from litepick.records.token_inputs import TokenInputs, token_inputs
from litepick.samples.hints import ModelHints
from litepick.samples.reading import names_a_function, open_samples
from litepick.samples.texts import TextSamples
from litepick.samples.tokenizer import SET_THE_PAD_ID, TOKENIZER_FILE, TextEncoder

# A model's table is often rounded up to a multiple of 64 or 128, and may keep a few hundred rows in reserve.
_MAX_SPARE_ROWS, _MAX_SPARE_SHARE = 512, 0.02
_ARRAYS_COMPARED = 64
_MAX_CHANGE_BY_PADDING = 0.01  # as a share of the output's size; rounding changes an output by far less
_SET_THE_TOKENIZER = "Set model.tokenizer to the tokenizer.json that the model was trained with."


class TextPreparation:
    """Construct this before the samples are written, so that a wrong tokenizer is named as the cause of a failure."""

    def __init__(
        self,
        card: ModelCard,
        settings: ModelSettings,
        samples: SampleSettings,
        inputs: list[TensorSpec],
        folder: EntryPointFolder,
    ) -> None:
        self._card, self._settings, self._folder = card, settings, folder
        self._warnings: list[str] = []
        self._inputs = self._token_inputs(inputs)
        if self._inputs is None:
            return
        origin = settings.samples
        reader = open_samples(origin, samples, inputs, card) if origin and not names_a_function(origin) else None
        self._samples_are_texts = isinstance(reader, TextSamples)
        text_count = reader.text_count if isinstance(reader, TextSamples) else 1
        self._encoder = TextEncoder(self._tokenizer, self._inputs, text_count)
        if table_rows := ModelHints(folder.model, inputs).table_rows(self._inputs.ids.name):
            self._check_vocabulary(table_rows)

    def complete(self, entry_point: EntryPoint, run: Callable[[list[Row]], list[Row]] | None) -> EntryPoint:
        """Writes the tokenizer's file, and returns the entry point with its text, its embedding and their warnings.

        `run` runs the graph. It is None if this machine cannot run it, or if the source is quantized already.
        """
        if self._inputs:
            text = self._describe(self._inputs, entry_point)
            warnings = entry_point.samples.warnings + self._warnings
            samples = entry_point.samples.model_copy(update={"warnings": warnings})
            entry_point = entry_point.model_copy(update={"text": text, "samples": samples})
            entry_point = _without_token_statistics(entry_point, text, self._encoder.highest_id)
        entry_point = with_embedding(entry_point, self._card, self._settings)
        if self._inputs and run and self._encoder.is_pad_id_assumed:
            self._require_hidden_padding(self._inputs, entry_point, run)
        if entry_point.text and entry_point.text.takes_pairs and entry_point.embedding:
            raise SampleError(
                f"The samples are pairs of texts, but {entry_point.embedding!r} is the embedding of one text. Give one "
                "text in each sample, or name the output's role in model.outputs if it is no embedding."
            )
        return entry_point

    @property
    def _tokenizer(self) -> TokenizerCard:
        assert self._card.tokenizer is not None
        return self._card.tokenizer

    def _token_inputs(self, inputs: list[TensorSpec]) -> TokenInputs | None:
        """Returns None if there is no tokenizer, or if the source brought one but takes more than a text."""
        try:
            return token_inputs(inputs) if self._card.tokenizer else None
        except ModelError:
            if self._settings.tokenizer:
                raise
            return None

    def _check_vocabulary(self, table_rows: int) -> None:
        highest, size = self._encoder.highest_id, self._encoder.vocabulary_size
        if highest >= table_rows:
            raise ConfigError(
                f"The tokenizer has ids up to {highest:,}, but the model's table has only {table_rows:,} rows, so the "
                f"two do not belong together. {_SET_THE_TOKENIZER}"
            )
        if self._settings.tokenizer and table_rows - size > max(_MAX_SPARE_ROWS, _MAX_SPARE_SHARE * table_rows):
            self._warnings.append(
                f"The tokenizer has {size:,} tokens, and the model's table has {table_rows:,} rows. "
                "Check that model.tokenizer is the tokenizer that the model was trained with."
            )

    def _require_hidden_padding(
        self, inputs: TokenInputs, entry_point: EntryPoint, run: Callable[[list[Row]], list[Row]]
    ) -> None:
        """Refuses a model whose answer depends on the padding's id, as that of a classifier built on GPT-2 does."""
        length, highest = inputs.ids.shape[-1], self._encoder.highest_id
        text_count = sum(piece.text is not None for piece in self._encoder.template)
        encoded = self._encoder.encode([[highest]] * text_count, length)
        repadded = encoded._replace(ids=np.where(encoded.mask, encoded.ids, highest).tolist())
        rows = [
            {
                spec.name: np.full(spec.shape, values, spec.dtype)
                for spec, values in zip(inputs, parts, strict=True)
                if spec
            }
            for parts in (encoded, repadded)
        ]
        first, second = run(rows)
        for name, values in first.items():
            # An output with values for each token has values for the padding too, which no app reads.
            is_per_token = length in values.shape and name != entry_point.embedding
            answer = values.astype(np.float64)
            change = np.linalg.norm(answer - second[name])
            if not is_per_token and change > _MAX_CHANGE_BY_PADDING * np.linalg.norm(answer):
                raise ConfigError(
                    f"The tokenizer names no token for padding, and the output {name!r} depends on which one is used, "
                    f"in spite of the mask. {SET_THE_PAD_ID}"
                )

    def _describe(self, inputs: TokenInputs, entry_point: EntryPoint) -> Text:
        if entry_point.samples.kind == "real" and not self._samples_are_texts:
            self._match_the_arrays(inputs)
        text = self._encoder.describe()
        (self._folder.model.parent / TOKENIZER_FILE).write_bytes(self._encoder.file_content)
        self._report_the_length(inputs.ids, text)
        return text

    def _match_the_arrays(self, inputs: TokenInputs) -> None:
        """Finds out whether samples that are tokenized already hold single texts or pairs, as this tokenizer's do."""
        rows = list(itertools.islice(Rows(self._folder.evaluation), _ARRAYS_COMPARED))
        for encoder in (self._encoder, TextEncoder(self._tokenizer, inputs, text_count=2)):
            if 2 * sum(_could_have_made(encoder, row, inputs) for row in rows) > len(rows):
                self._encoder = encoder
                return
        problem = (
            "The samples do not have the special tokens and the padding that the tokenizer gives a text, so the "
            "loaders would feed the model differently."
        )
        if self._settings.tokenizer:
            raise SampleError(f"{problem} {_SET_THE_TOKENIZER} If it is, give the samples as texts.")
        self._warnings.append(f"{problem} Give the samples as texts.")

    def _report_the_length(self, ids: TensorSpec, text: Text) -> None:
        length, limit = ids.shape[-1], self._tokenizer.max_length
        cut = f"Texts are cut at {length:,} tokens"
        if limit is None:
            say(f"{cut}.")
        elif length == limit:
            say(f"{cut}, which is where the source's own library cuts them.")
        elif self._settings.shapes or self._settings.lengths or length > limit:
            say(f"{cut}. The source's own library cuts them at {limit:,}.")
        else:
            self._warnings.append(
                f"{cut}. The source's own library cuts them at {limit:,}, so it can answer a longer text differently. "
                f"To match it, set model.shapes to {{{text.ids_input}: [{limit}]}}, which takes more time."
            )


def _without_token_statistics(entry_point: EntryPoint, text: Text, highest_id: int) -> EntryPoint:
    """Replaces what was recorded of the samples' ids, since even the highest id is a word from one of the samples."""
    inputs = [
        spec.model_copy(update={"range": (0, highest_id)}) if spec.name == text.ids_input and spec.range else spec
        for spec in entry_point.inputs
    ]
    values = entry_point.values and entry_point.values.model_copy(update={"inputs": {}})
    return entry_point.model_copy(update={"inputs": inputs, "values": values})


def _could_have_made(encoder: TextEncoder, row: Row, inputs: TokenInputs) -> bool:
    """Returns whether encoding the row's own texts again gives the row. Only the first text of a batch is compared."""
    length = inputs.ids.shape[-1]
    ids, mask, type_ids = (np.ravel(row[spec.name])[:length].astype(int) if spec else None for spec in inputs)
    assert ids is not None
    tokens = ids[ids != encoder.pad_id if mask is None else mask != 0].tolist()
    runs = itertools.groupby(tokens, key=lambda id_: id_ in encoder.special_ids)
    texts = [list(run) for is_special, run in runs if not is_special]
    if len(texts) != sum(piece.text is not None for piece in encoder.template):
        return False
    again = encoder.encode(texts, length)
    # A mask hides the padding, so its id does not matter.
    is_read = np.ones(length, bool) if mask is None else mask != 0
    pairs = zip((ids, mask, type_ids), again, strict=True)
    return all(saved is None or (saved == np.array(ours))[is_read].all() for saved, ours in pairs)
