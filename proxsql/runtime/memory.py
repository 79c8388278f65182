"""Refusing a result that cannot fit in memory, before any work is done."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from proxsql.errors import ProxsqlError

ALWAYS_FITS = 1 << 26
_CONTROL_GROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# For each version of Linux's control groups: its folder, its files, and the part of the use that can be given back.
_LIMITS = {
    "": ("", "memory.max", "memory.current", "inactive_file"),
    "memory": ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def size_text(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.0f} MB"


def _room_in_containers() -> Iterator[int]:
    """What is left under each limit on this process's control group and those above it."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controller, group = line.split(":", 2)
        if controller in _LIMITS:
            top, limit, used, spare = _LIMITS[controller]
            for each in (Path(group.lstrip("/")), *Path(group.lstrip("/")).parents):
                folder = _CONTROL_GROUPS / top / each
                with suppress(OSError, ValueError):  # not mounted here, or no limit
                    counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                    yield (
                        int((folder / limit).read_text()) - int((folder / used).read_text()) + int(counts.get(spare, 0))
                    )


def free_memory() -> int:
    import psutil  # most calls never get here

    return max(min([psutil.virtual_memory().available, *_room_in_containers()]), 0)


def require_memory(size: float, what: str, remedy: str) -> None:
    if size > ALWAYS_FITS and size > (free := free_memory()):
        raise ProxsqlError(f"{what} needs {size_text(size)} of memory, and {size_text(free)} is free; {remedy}")
