"""What to compile for, and with what."""

from dataclasses import dataclass
from pathlib import Path

from torchpatch.cache import Cache


@dataclass(frozen=True)
class Target:
    cache: Cache
    python: Path
    profile: str = "dev"
    jobs: int | None = None
    remote_cache: str | None = None
    distcc_hosts: str | None = None
