"""Human-readable durations and byte counts, and the console for status messages."""

from rich.console import Console


def format_duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.{0 if unit == 'min' else 1}f} {unit}"
    return f"{seconds:.0f} s"


def format_byte_count(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.{int(size < 1e7)}f} MB"


def create_console(quiet: bool = False) -> Console:
    """Return a console on standard error that never interprets text as Rich markup."""
    return Console(
        stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True, quiet=quiet
    )
