"""Describes what differs between the chip makers' compilers. LiteRT drives each through a plugin of its own."""

import os
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from litepick.records.chips import MEDIATEK, QUALCOMM, Maker, as_identifier, maker_of
from litepick.records.names import Options
from litepick.variants.compile.installed import GOOGLE_LIBRARIES, what_is_missing
from litepick.variants.parents import Skipped

# These turn off optimisations that Qualcomm calls inexact: `fold_relu` for some quantization ranges, and `conv_hmx` for
# shallow convolutions and asymmetric weights. That may cost speed, so it is done only when the answers are wrong.
_QUALCOMM_CURES: tuple[Options, ...] = (
    {"qualcomm_use_fold_relu": False},
    {"qualcomm_use_fold_relu": False, "qualcomm_use_conv_hmx": False},
)
_NEUROPILOT_9_CHIPS = ("MT6993",)


@dataclass(frozen=True)
class Toolchain:
    maker: Maker
    title: str  # the name of the maker's SDK
    target: str  # the chip, as the plugin spells it
    libraries: list[Path]
    flags: Options
    cures: tuple[Options, ...] = ()  # sets of compiler options, tried in turn when a compiled file's answers are wrong
    has_simulator: bool = False


def toolchain_for(soc: str, scratch: Path) -> Toolchain:
    """Returns the chip's toolchain, which is valid while `scratch` exists. Raises `Skipped` if something is missing."""
    maker = maker_of(soc)
    if (missing := what_is_missing(soc)) or maker is None:
        raise Skipped(missing)
    if maker is QUALCOMM:
        libraries = package_folder("onnxruntime_qnn")
        # The plugin links against libQnnLpai.so, which the wheel lacks. It uses no symbol from that library, so a link
        # to another library is enough for it to load.
        (scratch / "libQnnLpai.so").symlink_to(libraries / "libQnnSaver.so")
        flags: Options = {"qualcomm_log_level": "error"}
        return Toolchain(maker, "QAIRT", soc, [libraries, scratch], flags, _QUALCOMM_CURES, has_simulator=True)
    if maker is MEDIATEK:
        release = 9 if soc in _NEUROPILOT_9_CHIPS else 8
        folder = _sdk_folder(maker, f"v{release}")
        return Toolchain(maker, "NeuroPilot", soc.lower(), [folder], {"mediatek_sdk_version_type": f"version{release}"})
    folder = Path(given).absolute() if (given := os.environ.get(GOOGLE_LIBRARIES)) else _sdk_folder(maker)
    return Toolchain(maker, "Tensor SDK", as_identifier(soc), [folder], {})


def package_folder(name: str) -> Path:
    """Returns the folder of an installed package, without importing it."""
    spec = find_spec(name)
    assert spec and spec.origin, name
    return Path(spec.origin).parent


def _sdk_folder(maker: Maker, *release: str) -> Path:
    package = f"ai-edge-litert-sdk-{maker.package}"
    try:
        return Path(import_module(package.replace("-", "_")).path_to_sdk_libs(*release))
    except (ImportError, OSError, TypeError, ValueError) as error:
        raise Skipped(f"{package} is installed without its libraries ({error}). Install it again.") from error
