"""Read the clock, and format times and durations."""

from datetime import UTC, datetime


def now() -> datetime:
    """Return the current UTC time, in whole seconds."""
    return datetime.now(UTC).replace(microsecond=0)


def format_timestamp(moment: datetime) -> str:
    """Format a time in UTC, such as `2023-09-30T12:00:00Z`."""
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def format_duration(seconds: float) -> str:
    """Format a duration for people, such as `3 hours` or `1.5 s`."""
    for unit, size in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{int(seconds // size)} {unit}"
    return f"{seconds:.3g} s"
