"""conf/model.yaml and `model` in params.yaml: the source model, and how to load it."""

from pathlib import Path
from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat, PositiveInt

from litepick.config.base import Settings
from litepick.config.detector import DetectorSettings
from litepick.config.spectrogram import SpectrogramSettings
from litepick.core.model_formats import HUB_SCHEME
from litepick.core.usercode import locate
from litepick.records.roles import RoleName

MLFLOW_SCHEMES = ("models:/", "runs:/")
_MIN_LENGTH = 4  # leaves room for a token between the special ones
_MAX_LENGTHS = 8


def is_remote(model: str) -> bool:
    """Whether a value of `model.path` names a model in MLflow or on the hub, and not a local file."""
    return model.startswith((*MLFLOW_SCHEMES, HUB_SCHEME))


def _role_name(given: object) -> object:
    """Accepts a role in any letter case, and in the singular or the plural: people type `Embeddings` and `class`."""
    typed = str(given).strip().lower()
    forms = (typed, typed.removesuffix("s"), f"{typed}s", f"{typed}es")
    return next((form for form in forms if form in get_args(RoleName)), given)


def _language_code(given: object) -> object:
    """YAML reads Norwegian's code `no` as false."""
    return "no" if given is False else given


def _as_list(given: object) -> object:
    """Accepts one length without brackets."""
    return [given] if isinstance(given, int) else given


def _in_order(lengths: list[int] | None) -> list[int] | None:
    distinct = sorted(set(lengths or ()))
    if len(distinct) > _MAX_LENGTHS:
        raise ValueError(f"list at most {_MAX_LENGTHS} lengths, since each costs memory in the app")
    return distinct or None


_Lengths = Annotated[
    list[Annotated[int, Field(ge=_MIN_LENGTH)]] | None, BeforeValidator(_as_list), AfterValidator(_in_order)
]


class ModelSettings(Settings):
    path: Annotated[str, Field(min_length=1)] = "models/digits.keras"
    samples: str | None = None
    name: str | None = None
    signature: str | None = None
    keep_signatures: list[str] | None = None
    batch: PositiveInt = 1
    shapes: dict[str, list[PositiveInt]] = {}
    lengths: _Lengths = None
    labels: str | None = None
    outputs: dict[str, Annotated[RoleName, BeforeValidator(_role_name)]] = {}
    tokenizer: str | None = None
    pooling: Literal["mean", "cls", "max", "last_token", "none"] | None = None
    normalize: bool | None = None
    spectrogram: SpectrogramSettings | None = None
    detector: DetectorSettings = Field(default_factory=DetectorSettings)
    max_tokens: PositiveInt | None = None
    language: Annotated[str | None, BeforeValidator(_language_code)] = None
    greedy: bool = False
    python: Annotated[str, Field(min_length=1)] | None = None
    custom_layers: str | None = None
    allow_stored_code: bool = False
    allow_flex: bool = False
    rewrite: bool = True
    timeout_s: PositiveFloat = 1800

    def watched_files(self) -> list[Path]:
        """Returns the local files of the model, its labels, its tokenizer and its custom layers.

        The samples are not included. `litepick.samples.reading.watched_path` finds their path.
        """
        files = [] if is_remote(self.path) else [Path(self.path)]
        if self.labels:
            files.append(Path(self.labels))
        if self.tokenizer:
            files.append(Path(self.tokenizer))
        if self.custom_layers:
            files.append(locate(self.custom_layers))
        return files
