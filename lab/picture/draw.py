"""Draws what `tmux capture-pane -e -N -p` prints, read from stdin, as a PNG."""

import argparse
import sys
from pathlib import Path

import pyte
from PIL import Image, ImageDraw, ImageFont

WIDTH, HEIGHT, MARGIN = 9, 18, 10
NAMES = ["default", "black", "red", "green", "brown", "blue", "magenta", "cyan", "white"]
# A terminal's own colours: its background, then one for each name.
DARK = ("15171c", ["d5d9e0", "15171c", "ff6b6b", "7ed491", "e8c468", "6ca9f5", "d595e8", "62cfe0", "d5d9e0"])
LIGHT = ("ffffff", ["1c1e21", "1c1e21", "c01c28", "1b7a37", "8a6500", "1a5fb4", "9141ac", "08788a", "b8b8b8"])


def draw(text: str, columns: int, fonts: Path, light: bool) -> Image.Image:
    lines = text.splitlines()
    screen = pyte.Screen(columns, len(lines))
    # pyte does not support dim text, so it is passed as italics, which the console does not use.
    pyte.Stream(screen).feed("\r\n".join(lines).replace("[2m", "[3m").replace("[0;2m", "[0;3m"))
    ground, colours = LIGHT if light else DARK
    named = dict(zip(NAMES, colours, strict=True))
    faces = [ImageFont.truetype(fonts / f"DejaVuSansMono{face}.ttf", 15) for face in ("", "-Bold")]
    image = Image.new("RGB", (columns * WIDTH + 2 * MARGIN, len(lines) * HEIGHT + 2 * MARGIN), f"#{ground}")
    pen = ImageDraw.Draw(image)

    def colour(name: str) -> str:
        return "#" + ("808490" if name == "brightblack" else named.get(name.removeprefix("bright"), name))

    for y in range(len(lines)):
        for x in range(columns):
            cell = screen.buffer[y][x]
            ink = colour("brightblack" if cell.italics else cell.fg)
            paper = f"#{ground}" if cell.bg == "default" else colour(cell.bg)
            if cell.reverse:
                ink, paper = paper, ink
            left, top = MARGIN + x * WIDTH, MARGIN + y * HEIGHT
            pen.rectangle((left, top, left + WIDTH - 1, top + HEIGHT - 1), paper)
            pen.text((left, top), cell.data, ink, faces[cell.bold])
    return image


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("png", type=Path)
    parser.add_argument("--columns", type=int, required=True)
    parser.add_argument("--fonts", type=Path, required=True, help="the folder of DejaVu Sans Mono")
    parser.add_argument("--light", action="store_true", help="as a terminal with a white background shows it")
    options = parser.parse_args()
    draw(sys.stdin.read(), options.columns, options.fonts, options.light).quantize(128).save(options.png, optimize=True)


if __name__ == "__main__":
    main()
