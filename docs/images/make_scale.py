"""Draws scale.svg from the first table of docs/performance.md."""

import re
from pathlib import Path

HERE = Path(__file__).parent
LABELS, BARS, ROW = 220, 440, 28

table = (HERE.parent / "performance.md").read_text(encoding="utf-8")
rows = [(name, float(seconds)) for name, seconds in re.findall(r"(?m)^\| ([^|]+) \| (\d+\.\d+) \| \d+ \|", table)]
longest = max(seconds for _, seconds in rows)
shapes = ['<text x="12" y="24" font-weight="bold">Seconds to load 10,000 skills (less is better)</text>']
for number, (name, seconds) in enumerate(rows):
    top, width = 40 + number * ROW, BARS * seconds / longest
    colour = "#1a7f37" if name.startswith("skillhost") else "#8c959f"
    shapes += [
        f'<text x="{LABELS - 8}" y="{top + 15}" text-anchor="end">{name}</text>',
        f'<rect x="{LABELS}" y="{top}" width="{width:.1f}" height="20" fill="{colour}"/>',
        f'<text x="{LABELS + width + 6:.1f}" y="{top + 15}">{seconds:.2f}</text>',
    ]
size = f'width="{LABELS + BARS + 60}" height="{48 + len(rows) * ROW}"'
opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="#1f2328">'
lines = [opening, f'<rect {size} fill="#fff"/>', *shapes, "</svg>\n"]
(HERE / "scale.svg").write_text("\n".join(lines), encoding="utf-8")
