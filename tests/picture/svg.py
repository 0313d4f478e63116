"""Draws what `tmux capture-pane -e` printed: bold, and the colours 16 to 255."""

import re
from html import escape

WIDTH, HEIGHT, MARGIN = 9, 20, 14  # pixels: of a cell, and around the screen
PLAIN = {"ink": "#d8dee4", "paper": None, "bold": False}
FONTS = "ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace"


def colour(number):
    if number >= 232:
        return "#" + f"{8 + 10 * (number - 232):02x}" * 3
    steps = [(number - 16) // place % 6 for place in (36, 6, 1)]
    return "#" + "".join(f"{step and 55 + 40 * step:02x}" for step in steps)


def restyle(style, parameters):
    for code, number in re.findall(r"(\d+)(?:;5;(\d+))?", parameters or "0"):
        if number:
            style["ink" if code == "38" else "paper"] = colour(int(number))
        else:
            resets = {"0": PLAIN, "39": {"ink": PLAIN["ink"]}, "49": {"paper": None}}
            style |= (resets | {"1": {"bold": True}})[code]


def shapes(text, column, row, style):
    """Each word is placed by itself, so that the columns hold in whatever font."""
    left, top = MARGIN + column * WIDTH, MARGIN + row * HEIGHT
    if style["paper"] and text:
        size = f'width="{len(text) * WIDTH}" height="{HEIGHT}"'
        yield f'<rect x="{left}" y="{top}" {size} fill="{style["paper"]}"/>'
    for word in re.finditer(r"─+|[^─\s]+", text):
        x, length = left + word.start() * WIDTH, len(word[0]) * WIDTH
        if word[0].startswith("─"):
            yield f'<path d="M{x} {top + HEIGHT / 2 + 0.5}h{length}" stroke="{style["ink"]}"/>'
            continue
        look = f'fill="{style["ink"]}"' + ' font-weight="bold"' * style["bold"]
        place = f'x="{x}" y="{top + HEIGHT - 5}" textLength="{length}"'
        yield f"<text {place} {look}>{escape(word[0])}</text>"


def draw(screen, columns):
    lines, style = screen.splitlines(), dict(PLAIN)
    width, height = columns * WIDTH + 2 * MARGIN, len(lines) * HEIGHT + 2 * MARGIN
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
        f' viewBox="0 0 {width} {height}" font-family="{FONTS}" font-size="15">',
        "<!-- Written by tests/picture/run. -->",
        f'<rect width="{width}" height="{height}" rx="8" fill="#14171c"/>',
    ]
    for row, line in enumerate(lines):
        column = 0
        for escape_code, parameters, text in re.findall(r"(\x1b\[([\d;]*)m)|([^\x1b]+)", line):
            if escape_code:
                restyle(style, parameters)
            parts += shapes(text, column, row, style)
            column += len(text)
    return "\n".join([*parts, "</svg>\n"])
