"""What to compile for, and with what."""

from dataclasses import dataclass, field
from pathlib import Path

from torchpatch.cache import Cache


@dataclass(frozen=True)
class Target:
    cache: Cache
    python: Path
    profile: str = "dev"
    jobs: int | None = None
    remote_cache: str | None = field(default=None, repr=False)
    distcc_hosts: str | None = None
    toolchain: str | None = None
    """One of `toolchain.CHOICES`. Unset, it is the pinned one wherever that can do the job."""
