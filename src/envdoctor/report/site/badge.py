"""A matrix's verdict as an image for a README."""

from envdoctor.report.site.templating import render
from envdoctor.report.views.status import MatrixStatus

_COLOURS = {"pass": "#1a7f45", "crash": "#c0262d", "unknown": "#666d78"}
_PIXELS_PER_LETTER = 6.5
_PADDING = 12


def badge(verdict: MatrixStatus) -> str:
    """It carries its date, since an image cannot tell later that it has gone stale."""
    if verdict.broken:
        message = f"{verdict.broken:,} of {verdict.judged:,} broken"
    else:
        message = f"{verdict.judged:,} passing" if verdict.judged else "not measured"
    holes = sum(number for mark, number in verdict.tally if mark.tone in ("unknown", "outdated"))
    incomplete = bool(verdict.partial or (holes and verdict.judged))
    tone = "unknown" if incomplete and verdict.tone == "pass" else verdict.tone
    texts = [("envdoctor", "#2b303a"), (message + ", partial" * incomplete, _COLOURS[tone])]
    if verdict.newest:
        texts.append((verdict.newest[:10], "#565d68"))
    parts, left = [], 0
    for text, colour in texts:
        width = round(len(text) * _PIXELS_PER_LETTER) + _PADDING
        parts.append({"text": text, "colour": colour, "left": left, "width": width, "length": width - _PADDING})
        left += width
    return render("badge.svg", parts=parts, width=left, label=f"envdoctor: {verdict.text}")
