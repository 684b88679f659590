"""Render a matrix's status as an image for a README."""

from envdoctor.report.site.templating import render
from envdoctor.report.views.status import MatrixStatus

_COLOURS = {"pass": "#1a7f45", "crash": "#c0262d", "unknown": "#666d78"}
_PIXELS_PER_LETTER = 6.5
_PADDING = 12


def render_badge(status: MatrixStatus) -> str:
    """Return the SVG. It shows the date, because an image cannot mark itself as stale later."""
    if status.broken:
        message = f"{status.broken:,} of {status.judged:,} broken"
    elif status.judged:
        message = f"{status.judged:,} passing"
    else:
        message = "not measured"
    untested = sum(number for mark, number in status.tally if mark.tone in ("unknown", "outdated"))
    tone = status.tone
    if status.partial or (untested and status.judged):
        message += ", partial"
        if tone == "pass":
            tone = "unknown"
    texts = [("envdoctor", "#2b303a"), (message, _COLOURS[tone])]
    if status.newest:
        texts.append((status.newest[:10], "#565d68"))
    parts, left = [], 0
    for text, colour in texts:
        width = round(len(text) * _PIXELS_PER_LETTER) + _PADDING
        parts.append({"text": text, "colour": colour, "left": left, "width": width, "length": width - _PADDING})
        left += width
    return render("badge.svg", parts=parts, width=left, label=f"envdoctor: {status.text}")
