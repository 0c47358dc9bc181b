"""Finds the tool and the libraries that each accelerator needs, in the user's folders or on Google's site."""

from fnmatch import fnmatch
from pathlib import Path

from litepick.config.runtime_names import full_version
from litepick.config.target import OFFICIAL_DOWNLOADS, TargetSettings
from litepick.core.errors import TargetError
from litepick.records.chips import GOOGLE, MEDIATEK, QUALCOMM, maker_of
from litepick.records.measurement import Device
from litepick.targets.benchmark_model.download import cached_copy, fetched

TOOL = "benchmark_model"
_SITE = "https://storage.googleapis.com/litert/binaries"
_ABI = "arm64-v8a"
_RUNTIME = "libLiteRt.so"
_GPU = "libLiteRtClGlAccelerator.so"
_DISPATCH = {
    QUALCOMM: "libLiteRtDispatch_Qualcomm.so",
    MEDIATEK: "libLiteRtDispatch_MediaTek.so",
    GOOGLE: "libLiteRtDispatch_GoogleTensor.so",
}
_PUBLISHED = (_RUNTIME, _DISPATCH[QUALCOMM], _DISPATCH[MEDIATEK])
_GOOGLE_TENSOR_PUBLISHED_SINCE = (2, 3)
# Qualcomm's licence lets no one else distribute these. The runtime picks the Stub and Skel for the phone's Hexagon
# version.
_QNN = ("libQnnSystem.so", "libQnnHtp.so", "libQnnHtpV*Stub.so", "libQnnHtpV*Skel.so")


class Files:
    def __init__(self, settings: TargetSettings, runtime: str, device: Device) -> None:
        self._settings = settings
        self._runtime = runtime
        self._device = device
        self._own: dict[str, Path] = {}
        for name in reversed(settings.libraries):
            if not (folder := Path(name).expanduser()).is_dir():
                raise TargetError(f"There is no folder {name}. Correct `libraries`.")
            self._own |= {file.name: file for file in sorted(folder.glob("*.so"))}

    @property
    def has_official_tool(self) -> bool:
        return cached_copy(self._url(TOOL)).exists()

    def official(self, name: str) -> Path:
        """Returns Google's copy of a file from the release that the app uses, and downloads it if necessary."""
        return fetched(self._url(name), "benchmark_model" if name == TOOL else "libraries")

    def for_cpu_or_gpu(self) -> dict[str, Path]:
        """Returns the user's runtime and GPU libraries.

        Google's build of the tool has them linked in, but another build may need them beside it.
        """
        return self._matching(_RUNTIME, _GPU)

    def lacking_for_npu(self) -> str | None:
        soc = self._device.soc_model or ""
        if (maker := maker_of(soc)) is None:
            return f"litepick knows no NPU libraries for {soc or 'a chip with no name'}"
        needed = [name for name in self._npu_libraries() if name != _RUNTIME and name not in self._downloadable]
        if lacking := [name for name in needed if not self._matching(name)]:
            return f"{maker.name}'s NPU needs {', '.join(lacking)}: name their folders in the target's `libraries`"
        return None

    def for_npu(self) -> dict[str, Path]:
        """Returns the libraries of this chip's maker only, because LiteRT loads the first dispatch library it finds."""
        names = self._npu_libraries()
        own = self._matching(*names)
        return own | {name: self.official(name) for name in names if name in self._downloadable and name not in own}

    @property
    def _downloadable(self) -> tuple[str, ...]:
        """The libraries to take from Google. There are none for a user's own build, which they might not fit."""
        if self._settings.names_a_benchmark_model:
            return ()
        if full_version(self._runtime) >= _GOOGLE_TENSOR_PUBLISHED_SINCE:
            return (*_PUBLISHED, _DISPATCH[GOOGLE])
        return _PUBLISHED

    def _npu_libraries(self) -> list[str]:
        maker = maker_of(self._device.soc_model or "")
        assert maker
        return [_RUNTIME, _DISPATCH[maker], *(_QNN if maker is QUALCOMM else ())]

    def _matching(self, *patterns: str) -> dict[str, Path]:
        return {name: file for name, file in self._own.items() if any(fnmatch(name, pattern) for pattern in patterns)}

    def _url(self, name: str) -> str:
        if self._device.abi != _ABI:
            raise TargetError(
                f"Google publishes LiteRT's benchmark_model for {_ABI}, and this device is {self._device.abi}. "
                "Build one, and set `benchmark_model` to its path."
            )
        site = self._settings.download_from
        version = ".".join(map(str, full_version(self._runtime)))
        return f"{_SITE if site == OFFICIAL_DOWNLOADS else site.rstrip('/')}/{version}/android_arm64/{name}"
