"""Downloads the official builds of `benchmark_model`, once for all of a user's projects."""

import hashlib
import urllib.parse
from pathlib import Path

from litepick.core.errors import TargetError
from litepick.core.files import cache_folder, write_atomically
from litepick.core.redact import redact
from litepick.core.terminal import say
from litepick.records.measurement import Device

MAX_BYTES = 256 * 2**20
_TIMEOUT_S = 60
_ELF = b"\x7fELF"
_BUILDS = {
    ("android", "arm64-v8a"): "android_aarch64",
    ("android", "armeabi-v7a"): "android_arm",
    ("linux", "x86_64"): "linux_x86-64",
    ("linux", "aarch64"): "linux_aarch64",
    ("linux", "armv7l"): "linux_arm",
}


def official_binary(device: Device, site: str) -> Path:
    """Returns the official build for the device.

    Its address has no version, so the first download is kept to make timings comparable from run to run.
    """
    return fetched(_url(device, site))


def is_downloaded(device: Device, site: str) -> bool:
    return cached_copy(_url(device, site)).exists()


def fetched(url: str, setting: str = "benchmark_model") -> Path:
    """Returns the cached copy of a program or library, and downloads it if there is none.

    `setting` is what the error tells the user to set to a copy of their own.
    """
    file = cached_copy(url)
    if not file.exists():
        say(f"Downloading {url}")
        write_atomically(file, _download(url, setting))
    return file


def cached_copy(url: str) -> Path:
    parts = urllib.parse.urlsplit(url)
    without_login = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
    digest = hashlib.sha256(without_login.encode()).hexdigest()
    return cache_folder() / "tools" / f"{url.rpartition('/')[2]}-{digest[:8]}"


def _url(device: Device, site: str) -> str:
    build = _BUILDS.get((device.platform, device.abi or ""))
    if build is None:
        raise TargetError(
            f"TensorFlow publishes no benchmark_model for {device.platform} on {device.abi}. "
            "Build one, and set `benchmark_model` to its path."
        )
    return f"{site.rstrip('/')}/{build}_benchmark_model"


def _download(url: str, setting: str) -> bytes:
    import requests

    data = bytearray()
    try:
        with requests.get(url, timeout=_TIMEOUT_S, stream=True) as response:
            response.raise_for_status()
            for chunk in response.iter_content(2**20):
                data += chunk
                if len(data) > MAX_BYTES:
                    raise requests.RequestException(f"it is over the limit of {MAX_BYTES >> 20} MB")
        if data.startswith(_ELF):
            return bytes(data)
        problem = "what came back is not a program"
    except requests.exceptions.ChunkedEncodingError:
        problem = "the download was cut off"
    except requests.RequestException as error:
        problem = str(error)
    raise TargetError(redact(f"Cannot download {url}: {problem}. Fetch it another way, and set `{setting}`."))
