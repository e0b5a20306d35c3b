"""Every program's speed-up as a dot on a logarithmic axis, in SVG."""

import math
from html import escape

from benchmarks.harness import figures

_WIDTH, _LEFT, _RIGHT, _LANE = 760, 220, 20, 44
_TICKS = [0.5, 1, 2, 4, 8, 16, 32]
_COLOURS = ["#3b7ded", "#e8710a", "#1e9e62", "#e0457b"]


def svg(machines):
    suites = [*figures.suites_of(machines)]
    bottom = len(suites) * _LANE + 10
    parts = [f'<rect width="{_WIDTH}" height="{bottom + 30}" fill="white"/>']
    for tick in _TICKS:
        colour = "#333" if tick == 1 else "#ddd"
        parts.append(f'<path d="M{_x(tick)} 10V{bottom}" stroke="{colour}"/>')
        parts.append(f'<text x="{_x(tick)}" y="{bottom + 18}" text-anchor="middle">{tick}×</text>')
    for lane, (suite, machine, programs) in enumerate(suites):
        y, colour = lane * _LANE + 32, _COLOURS[[*machines].index(machine) % len(_COLOURS)]
        parts.append(f'<text x="10" y="{y - 3}" font-weight="bold">{escape(suite.label)}</text>')
        parts.append(f'<text x="10" y="{y + 13}">{escape(machine)}</text>')
        # Neighbours take turns among four heights, so that equal dots stay apart.
        for place, (name, speedup, _) in enumerate(sorted(programs, key=lambda each: each[1])):
            parts.append(
                f'<circle cx="{_x(speedup)}" cy="{y - 12 + place % 4 * 8}" r="4" fill="{colour}" '
                f'opacity="0.8"><title>{escape(name)}: {speedup:.2f}×</title></circle>'
            )
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {bottom + 30}" '
        'font-family="sans-serif" font-size="13">'
    )
    return "\n".join([opening, *parts, "</svg>\n"])


def _x(speedup):
    share = math.log(speedup / _TICKS[0]) / math.log(_TICKS[-1] / _TICKS[0])
    return round(_LEFT + share * (_WIDTH - _LEFT - _RIGHT), 1)
