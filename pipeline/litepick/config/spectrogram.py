"""`model.spectrogram`: the calls that made the model's input in training, with each library's own names and defaults.

The libraries differ in padding, window, mel scale and logarithm, so no default is shared between them.
"""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from litepick.config.base import Caseless, Settings
from litepick.config.sound import SoundRate

_MAX_FFT_SIZE = 8192
_PLAIN_SETTINGS = ("library", "power", "standardize", "layout", "length")  # every other key names a call


def _last_name(given: object) -> object:
    """Accepts a function as the training code names it: `torch.hann_window` is `hann`, and `np.max` is `max`."""
    if not isinstance(given, str) or not given[:1].isalpha():
        return given
    return given.strip().lower().rpartition(".")[2].removesuffix("_window")


def _librosa_window(given: object) -> object:
    """librosa makes a periodic window from a name. A function, such as `np.hanning`, gives it a symmetric one."""
    name = _last_name(given)
    if isinstance(given, str) and "." in given:
        return "np.hanning" if name == "hann" else f"np.{name}"
    return name


Size = Annotated[int, Field(gt=0, le=_MAX_FFT_SIZE)]
Window = Annotated[Literal["hann", "hamming"], BeforeValidator(_last_name)]
LibrosaWindow = Annotated[Literal["hann", "hamming", "np.hanning", "np.hamming"], BeforeValidator(_librosa_window)]
PadMode = Annotated[Literal["constant", "reflect"], Caseless]
Reference = Annotated[PositiveFloat | Literal["max"], BeforeValidator(_last_name)]


class Call(Settings):
    """The arguments of one call."""

    @model_validator(mode="before")
    @classmethod
    def _read_python_none(cls, values: Any) -> Any:
        """Reads `None`, as copied from Python code, as YAML's `null`."""
        if isinstance(values, dict):
            return {key: None if value == "None" else value for key, value in values.items()}
        return values


class Log(Call):
    """`log(max(x + offset, floor))`, with the natural logarithm."""

    offset: NonNegativeFloat = 0
    floor: NonNegativeFloat = 0

    @model_validator(mode="after")
    def _refuse_log_of_zero(self) -> Self:
        if not (self.offset or self.floor):
            raise ValueError("the log of silence is infinite. Give the `offset` or the `floor` that training used.")
        return self


class Normalize(Call):
    """`(x - mean) / std`"""

    mean: float = 0
    std: PositiveFloat = 1


class _Library(Settings):
    """The calls are made in the order of a subclass's fields. `log` comes before any MFCCs, and normalizing last."""

    TRANSFORMS: ClassVar[tuple[str, ...]]  # exactly one of these calls is needed
    LOGARITHMS: ClassVar[tuple[str, ...]]  # at most one of these is allowed

    log: Log | None = None
    normalize: Normalize | None = None
    standardize: bool = False  # whether each clip's own mean and deviation are used in the same way
    layout: Annotated[Literal["time_first", "frequency_first"], Caseless] | None = None
    length: PositiveInt | None = None  # of a clip in training, in samples

    @model_validator(mode="before")
    @classmethod
    def _read_bare_calls(cls, values: Any) -> Any:
        """Reads a call that is named with no arguments, such as `power_to_db:`, as a call with its defaults."""
        if not isinstance(values, dict):
            return values
        bare = (key for key, value in values.items() if key not in _PLAIN_SETTINGS and (value is None or value is True))
        return values | {key: {} for key in bare}

    @model_serializer(mode="wrap")
    def _leave_out_unused_calls(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """A stage reads these settings back, and would take `null` for a call with its defaults."""
        return {key: value for key, value in serialize(self).items() if value is not None}

    @model_validator(mode="after")
    def _require_one_of_each(self) -> Self:
        if sum(getattr(self, name) is not None for name in self.TRANSFORMS) != 1:
            raise ValueError(f"name exactly one of these calls, with its arguments: {', '.join(self.TRANSFORMS)}.")
        if len(named := [name for name in self.LOGARITHMS if getattr(self, name) is not None]) > 1:
            raise ValueError(f"{' and '.join(named)} each take a logarithm. Keep only one.")
        return self


class TfStft(Call):
    frame_length: Size
    frame_step: Size
    fft_length: Size | None = None
    window_fn: Window | None = "hann"
    pad_end: bool = False


class TfMelMatrix(Call):
    num_mel_bins: Size = 20
    num_spectrogram_bins: Size | None = None  # it follows from the FFT's length, and is only checked
    sample_rate: SoundRate = 8000
    lower_edge_hertz: NonNegativeFloat = 125
    upper_edge_hertz: PositiveFloat = 3800


class TfMfccs(Call):
    count: Size | None = None  # how many of the coefficients are kept, as in `mfccs[..., :13]`


class TfSignal(_Library):
    TRANSFORMS = ("stft",)
    LOGARITHMS = ("log",)

    library: Literal["tf.signal"]
    stft: TfStft | None = None
    power: PositiveFloat  # 1 for `tf.abs(stft)`, and 2 for its square
    linear_to_mel_weight_matrix: TfMelMatrix | None = None
    mfccs_from_log_mel_spectrograms: TfMfccs | None = None


class TorchSpectrogram(Call):
    n_fft: Size = 400
    win_length: Size | None = None
    hop_length: Size | None = None
    pad: Annotated[int, Field(ge=0, le=_MAX_FFT_SIZE)] = 0
    window_fn: Window = "hann"
    power: PositiveFloat = 2
    normalized: bool | Literal["window", "frame_length"] = False
    center: bool = True
    pad_mode: PadMode = "reflect"


class TorchMelArguments(TorchSpectrogram):
    f_min: NonNegativeFloat = 0
    f_max: PositiveFloat | None = None
    n_mels: Size = 128
    norm: Literal["slaney"] | None = None
    mel_scale: Literal["htk", "slaney"] = "htk"


class TorchMelSpectrogram(TorchMelArguments):
    sample_rate: SoundRate = 16000


class TorchMfcc(Call):
    sample_rate: SoundRate = 16000
    n_mfcc: Size = 40
    dct_type: Literal[2] = 2
    norm: Literal["ortho"] | None = "ortho"
    log_mels: bool = False
    melkwargs: TorchMelArguments | None = None


class TorchAmplitudeToDb(Call):
    stype: Literal["power", "magnitude", "amplitude"] = "power"
    top_db: NonNegativeFloat | None = None


class Torchaudio(_Library):
    TRANSFORMS = ("Spectrogram", "MelSpectrogram", "MFCC")
    LOGARITHMS = ("MFCC", "AmplitudeToDB", "log")

    library: Literal["torchaudio"]
    Spectrogram: TorchSpectrogram | None = None
    MelSpectrogram: TorchMelSpectrogram | None = None
    MFCC: TorchMfcc | None = None
    AmplitudeToDB: TorchAmplitudeToDb | None = None


class LibrosaStft(Call):
    n_fft: Size = 2048
    hop_length: Size | None = None
    win_length: Size | None = None
    window: LibrosaWindow = "hann"
    center: bool = True
    pad_mode: PadMode = "constant"  # librosa used `reflect` before 0.10


class LibrosaMelArguments(LibrosaStft):
    sr: SoundRate = 22050
    hop_length: Size | None = 512
    power: PositiveFloat = 2
    n_mels: Size = 128
    fmin: NonNegativeFloat = 0
    fmax: PositiveFloat | None = None
    htk: bool = False


class LibrosaMelSpectrogram(LibrosaMelArguments):
    norm: Literal["slaney"] | None = "slaney"


class LibrosaMfcc(LibrosaMelArguments):
    mel_norm: Literal["slaney"] | None = "slaney"
    n_mfcc: Size = 20
    dct_type: Literal[2] = 2
    norm: Literal["ortho"] | None = "ortho"
    lifter: NonNegativeFloat = 0


class LibrosaPowerToDb(Call):
    ref: Reference = 1.0
    amin: PositiveFloat = 1e-10
    top_db: NonNegativeFloat | None = 80


class LibrosaAmplitudeToDb(LibrosaPowerToDb):
    amin: PositiveFloat = 1e-5


class Librosa(_Library):
    TRANSFORMS = ("stft", "melspectrogram", "mfcc")
    LOGARITHMS = ("mfcc", "power_to_db", "amplitude_to_db", "log")

    library: Literal["librosa"]
    stft: LibrosaStft | None = None
    power: PositiveFloat | None = None  # with `stft`: 1 for `np.abs(stft)`, and 2 for its square
    melspectrogram: LibrosaMelSpectrogram | None = None
    mfcc: LibrosaMfcc | None = None
    power_to_db: LibrosaPowerToDb | None = None
    amplitude_to_db: LibrosaAmplitudeToDb | None = None

    @model_validator(mode="after")
    def _require_power_with_stft(self) -> Self:
        if self.stft and self.power is None:
            raise ValueError("set `power` beside `stft`: 1 for np.abs(stft), or 2 for its square.")
        if self.power and not self.stft:
            raise ValueError("`power` goes beside `stft` only. The other calls take it among their arguments.")
        return self


def _with_library(given: object) -> object:
    if not isinstance(given, dict):
        return given
    if not isinstance(given.get("library"), str):
        raise ValueError("set `library` to the one that made the spectrograms: tf.signal, torchaudio or librosa.")
    return given | {"library": given["library"].strip().lower()}


SpectrogramSettings = Annotated[
    TfSignal | Torchaudio | Librosa, Field(discriminator="library"), BeforeValidator(_with_library)
]
