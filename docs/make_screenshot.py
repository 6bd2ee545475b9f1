"""Remake docs/dashboard.svg: start real runs, and picture the dashboard in a real terminal.

python docs/make_screenshot.py [--seconds 120]
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from html import escape
from itertools import groupby
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.tui.terminal import Terminal

AZSUP = [sys.executable, "-m", "azsup"]
W, H, MARGIN = 8, 16, 12  # A cell, and the space around the screen.

# Fonts differ in these, and may lack them, so they are drawn.
STROKES = {
    "─": "m0 8h8",
    "│": "m4 0v16",
    "┤": "m4 0v16m0 -8h-4",
    "├": "m4 0v16m0 -8h4",
    "└": "m4 0v8h4",
    "╭": "m8 8q-4 0 -4 4v4",
    "╮": "m0 8q4 0 4 4v4",
    "╰": "m4 0v4q0 4 4 4",
    "╯": "m4 0v4q0 4 -4 4",
}
FILLS = {"━": "m0 6.5h8v3h-8z", "┃": "m2.5 0h3v16h-3z"} | {
    block: f"m0 16h8v-{2 * eighths}h-8z" for eighths, block in enumerate("▁▂▃▄▅▆▇█", 1)
}
DOTS = [(2, 2), (2, 6), (2, 10), (6, 2), (6, 6), (6, 10), (2, 14), (6, 14)]


def colours(cell):
    foreground, background = (
        f"#{colour}" if len(colour) == 6 and colour != "yellow" else default
        for colour, default in ((cell.fg, "#d0d0d0"), (cell.bg, "#000000"))
    )
    return (background, foreground) if cell.reverse else (foreground, background)


def to_svg(screen):
    background = colours(screen.buffer[screen.lines // 2][0])[1]
    backs, texts, paths = [], [], defaultdict(str)
    for row in range(screen.lines):
        cells, y = [(at * W, screen.buffer[row][at]) for at in range(screen.columns)], row * H
        for back, run in groupby(cells, lambda each: colours(each[1])[1]):
            xs = [x for x, _ in run]
            if back != background:
                size = f'width="{len(xs) * W}" height="{H}"'
                backs.append(f'<rect x="{xs[0]}" y="{y}" {size} fill="{back}"/>')
        letters = defaultdict(list)
        for x, cell in cells:
            foreground, glyph = colours(cell)[0], cell.data
            if glyph in STROKES:
                paths[f'stroke="{foreground}" fill="none"'] += f"M{x} {y}{STROKES[glyph]}"
            elif glyph in FILLS:
                paths[f'fill="{foreground}"'] += f"M{x} {y}{FILLS[glyph]}"
            elif "\u2800" <= glyph <= "\u28ff":
                dots = (DOTS[bit] for bit in range(8) if ord(glyph) >> bit & 1)
                look = f'stroke="{foreground}" stroke-width="2.6" stroke-linecap="round"'
                paths[look] += "".join(f"M{x + dx} {y + dy}h0" for dx, dy in dots)
            elif glyph.strip():
                letters[f'fill="{foreground}"' + ' font-weight="bold"' * cell.bold].append(
                    (x, glyph)
                )
        for look, placed in letters.items():
            xs, text = " ".join(str(x) for x, _ in placed), "".join(glyph for _, glyph in placed)
            texts.append(f'<text x="{xs}" y="{y + 12}" {look}>{escape(text)}</text>')
    width, height = screen.columns * W + 2 * MARGIN, screen.lines * H + 2 * MARGIN
    font = 'font-family="\'DejaVu Sans Mono\',Menlo,Consolas,monospace" font-size="13"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" '
            f'width="{width}" height="{height}" {font}>',
            f'<rect width="{width}" height="{height}" rx="8" fill="{background}"/>',
            f'<g transform="translate({MARGIN} {MARGIN})">',
            *backs,
            *(f'<path {look} d="{path}"/>' for look, path in paths.items()),
            *texts,
            "</g></svg>\n",
        ]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=120, help="how long AlphaZero trains")
    parser.add_argument("--out", type=Path, default=Path(__file__).with_name("dashboard.svg"))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        os.environ["AZSUP_HOME"] = home

        def azsup(words):
            subprocess.run([*AZSUP, *words.split()], cwd=home, stdout=subprocess.DEVNULL)

        azsup("run sac --name pendulum --set env=Pendulum-v1 --set time_budget=20s")
        azsup("run transformer --name translate --set time_budget=20s")
        azsup("run alphazero --name dots-and-boxes --detach")
        try:
            with Terminal([*AZSUP, "tui"], 120, 40) as terminal:
                terminal.watch(options.seconds)
                terminal.until("Arena")
                options.out.write_text(to_svg(terminal.screen))
        finally:
            azsup("stop dots-and-boxes")
    print(f"wrote {options.out}")


if __name__ == "__main__":
    main()
