"""Refusing a result that cannot fit in memory, before any work is done."""

from proxsql.errors import ProxsqlError

_ALWAYS_FITS = 1 << 26


def size_text(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.0f} MB"


def require_memory(size: float, what: str, remedy: str) -> None:
    if size > _ALWAYS_FITS:
        import psutil  # most calls never get here

        available = psutil.virtual_memory().available
        if size > available:
            raise ProxsqlError(
                f"{what} needs {size_text(size)} of memory, and {size_text(available)} is free; {remedy}"
            )
