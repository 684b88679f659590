"""Render a matrix's status as an image for a README."""

from envdoctor.report.site.templating import render
from envdoctor.report.views.status import MatrixStatus

_COLOURS = {"pass": "#1a7f45", "crash": "#c0262d", "fail": "#a85400", "unknown": "#666d78"}
_PIXELS_PER_LETTER = 6.5
_PADDING = 12


def render_badge(status: MatrixStatus) -> str:
    """Return the SVG. It shows the oldest result's date, because an image cannot mark itself as stale later."""
    texts = [("envdoctor", "#2b303a"), (status.short_text, _COLOURS[status.tone]), (status.oldest[:10], "#565d68")]
    parts, left = [], 0
    for text, colour in texts:
        width = round(len(text) * _PIXELS_PER_LETTER) + _PADDING
        parts.append({"text": text, "colour": colour, "left": left, "width": width, "length": width - _PADDING})
        left += width
    return render("badge.svg", parts=parts, width=left, label=" · ".join([f"envdoctor: {status.text}", *status.facts]))
