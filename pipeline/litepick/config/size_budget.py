"""The limits that a policy sets on a file's size. They are all that the quantizer knows of a policy."""

from pydantic import PositiveFloat

from litepick.config.base import Settings
from litepick.core.wording import BYTES_PER_MB


class SizeBudget(Settings):
    size_mb: PositiveFloat | None = None
    download_mb: PositiveFloat | None = None

    def __str__(self) -> str:
        limits = ((self.size_mb, "on disk"), (self.download_mb, "to download"))
        return " and ".join(f"{limit:g} MB {where}" for limit, where in limits if limit)

    @property
    def size_bytes(self) -> float | None:
        return self.size_mb and self.size_mb * BYTES_PER_MB

    @property
    def download_bytes(self) -> float | None:
        return self.download_mb and self.download_mb * BYTES_PER_MB

    @property
    def kinds(self) -> tuple[bool, bool]:
        """Whether it limits the size on disk, and whether it limits the download."""
        return self.size_mb is not None, self.download_mb is not None

    @property
    def is_set(self) -> bool:
        return any(self.kinds)

    def admits(self, size_bytes: int, download_bytes: int) -> bool:
        sizes = ((size_bytes, self.size_mb), (download_bytes, self.download_mb))
        return all(limit is None or size / BYTES_PER_MB <= limit for size, limit in sizes)
