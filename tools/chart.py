#!/usr/bin/env python3
"""Draws the README's chart from the tables in docs/performance.md."""

import argparse
import dataclasses
import html
import sys
from pathlib import Path

DOCS = Path(__file__).resolve().parent.parent / "docs"
CHART = DOCS / "images" / "speed.svg"

LABEL_WIDTH = 170
PANEL_WIDTH = 230
LONGEST_BAR = 160
TOP = 62
ROW_HEIGHT = 28

STYLE = """
text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.title, text.ours { font-weight: 600 }
.unit { fill: #59636e }
rect.peer { fill: #afb8c1 }
rect.ours { fill: #0969da }
"""


@dataclasses.dataclass(frozen=True)
class Panel:
    title: str
    unit: str
    # The heading of a column, and the names that its table gives to each of ALLOCATORS.
    column: str
    rows: tuple[str, ...]


ALLOCATORS = ("PyTorch", "Expandable segments", "cudaMallocAsync", "Sluice")
TRACE_ROWS = ("PyTorch", "PyTorch, expandable segments", "cudaMallocAsync", "Paged, C++")
PANELS = (
    Panel("Time for a call", "ns, on recorded workloads", "Warm, ns per call", TRACE_ROWS),
    Panel("Memory held", "times the peak in use", "Footprint", TRACE_ROWS),
    Panel("Training GPT-2 in PyTorch", "GiB of device memory", "GPT-2: memory, GiB", ALLOCATORS),
)


def read_column(page: str, heading: str) -> dict[str, str]:
    """Returns the cells under the first such heading, by the first cell of their row."""
    for block in page.split("\n\n"):
        rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in block.splitlines()]
        if rows and heading in rows[0]:
            return {row[0]: row[rows[0].index(heading)] for row in rows[2:]}
    sys.exit(f"chart.py: no table in performance.md has the column '{heading}'")


def text(x: float, y: float, kind: str, words: str) -> str:
    return f'<text x="{x:.0f}" y="{y}" class="{kind}">{html.escape(words)}</text>'


def draw(page: str) -> str:
    kinds = ["ours" if name == "Sluice" else "peer" for name in ALLOCATORS]
    tops = [TOP + ROW_HEIGHT * row for row in range(len(ALLOCATORS))]
    shapes = [text(16, y + 14, *each) for y, *each in zip(tops, kinds, ALLOCATORS, strict=True)]
    for index, panel in enumerate(PANELS):
        x = LABEL_WIDTH + PANEL_WIDTH * index
        column = read_column(page, panel.column)
        figures = [column[row] for row in panel.rows]
        scale = LONGEST_BAR / max(map(float, figures))
        shapes += [text(x, 28, "title", panel.title), text(x, 46, "unit", panel.unit)]
        for y, kind, figure in zip(tops, kinds, figures, strict=True):
            length = scale * float(figure)
            shapes.append(
                f'<rect x="{x}" y="{y}" width="{length:.1f}" height="19" class="{kind}"/>'
            )
            shapes.append(text(x + length + 6, y + 14, kind, figure))
    size = f'width="{LABEL_WIDTH + PANEL_WIDTH * len(PANELS)}" height="{tops[-1] + 36}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size}>',
            f"<style>{STYLE}</style>",
            f'<rect {size} rx="6" fill="#fff"/>',
            *shapes,
            "</svg>\n",
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail if the chart is out of date")
    arguments = parser.parse_args()
    chart = draw((DOCS / "performance.md").read_text())
    if not arguments.check:
        CHART.write_text(chart)
    elif CHART.read_text() != chart:
        sys.exit("chart.py: the chart differs from performance.md. Run tools/chart.py.")


if __name__ == "__main__":
    main()
