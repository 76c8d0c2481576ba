"""A graph as SVG: its steps from top to bottom in the order that they run, with an arrow for each array passed on."""

from __future__ import annotations

from dataclasses import dataclass
from html import escape

from sot.ir.types import ArrayType
from sot.report.events import printable
from sot.report.steps import ReportedStep, StepKind, spell_lines

_MOST_BOXES = 400
_WIDTH, _GUTTER, _INSET = 760, 110, 12
_BOX, _END, _GAP, _TITLE = 44, 26, 14, 24
_CHARACTER = 7.9  # The width of one, at the size that the page's style sets.


@dataclass(frozen=True)
class _Box:
    left: int
    top: int
    height: int
    order: int


def as_svg(steps: list[ReportedStep], label: str) -> str:
    drawing = _Drawing()
    drawing.steps(steps, 0)
    if left_out := sum(not step.inner for outer in steps for step in outer.walk()) - len(drawing.boxes):
        drawing.shapes.append(_text(_GUTTER, drawing.y + 12, f"and {left_out} more steps", "small"))
        drawing.y += _END
    size = f'viewBox="0 0 {_WIDTH} {drawing.y}" width="{_WIDTH}" height="{drawing.y}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} role="img" aria-label="{escape(printable(label))}">'
    return "".join([opening, *drawing.shapes, *drawing.arrows(), "</svg>"])


def _text(x: float, y: float, text: str, style: str, room: float = _WIDTH) -> str:
    most = int(room / _CHARACTER)
    shown = printable(text)
    shown = shown if len(shown) <= most else shown[: max(most - 1, 0)] + "…"
    return f'<text x="{x}" y="{y}" class="{style}">{escape(shown)}</text>'


def _spell_type(declared: ArrayType | None) -> str:
    if declared is None:
        return ""
    return f"{declared.dtype}[{', '.join(str(size) if isinstance(size, int) else '?' for size in declared.shape)}]"


class _Drawing:
    def __init__(self) -> None:
        self.shapes: list[str] = []
        self.boxes: dict[ReportedStep, _Box] = {}
        self.y = 2

    def steps(self, steps: list[ReportedStep], depth: int) -> None:
        for step in steps:
            if len(self.boxes) < _MOST_BOXES:
                (self.frame if step.inner else self.box)(step, min(depth, 12))
                self.y += _GAP

    def frame(self, step: ReportedStep, depth: int) -> None:
        left, top, position = _GUTTER + depth * _INSET, self.y, len(self.shapes)
        self.y += _TITLE
        self.steps(step.inner, depth + 1)
        outline = f'x="{left}" y="{top}" width="{_WIDTH - 2 - left - depth * _INSET}" height="{self.y - top}" rx="8"'
        title = _text(left + _INSET, top + 16, str(step.kind), "small")
        self.shapes.insert(position, f'<g class="frame"><rect {outline}/>{title}</g>')

    def box(self, step: ReportedStep, depth: int) -> None:
        left, top, is_end = _GUTTER + depth * _INSET, self.y, step.kind in (StepKind.INPUT, StepKind.RESULT)
        width, height = _WIDTH - 2 - left - depth * _INSET, _END if is_end else _BOX
        is_fused = step.kind is StepKind.KERNEL and len(step.operations) > 1
        facts = ("fused kernel" if is_fused else str(step.kind), spell_lines(step.locations), _spell_type(step.gives))
        parts = [f'<rect x="{left}" y="{top}" width="{width}" height="{height}" rx="6"/>']
        parts.append(_text(left + 10, top + 17, " · ".join(filter(None, facts)), "small", width - 20))
        if not is_end:
            tip = "\n".join(printable(f"{where.function}, {where.filename}:{where.line}") for where in step.locations)
            parts += [_text(left + 10, top + 35, step.summary, "names", width - 20), f"<title>{escape(tip)}</title>"]
        self.shapes.append(f'<g class="step {step.kind.name.lower()}">{"".join(parts)}</g>')
        self.boxes[step] = _Box(left, top, height, len(self.boxes))
        self.y += height

    def arrows(self) -> list[str]:
        pairs = ((self.boxes.get(source), box) for step, box in self.boxes.items() for source in step.needs)
        return [_arrow(source, box) for source, box in pairs if source is not None and source is not box]


def _arrow(source: _Box, target: _Box) -> str:
    """Straight down to the next box. Otherwise an arc in the gutter, wider the further it goes."""
    distance = abs(target.order - source.order)
    if distance == 1:
        x, y = (_GUTTER + _WIDTH) // 2, target.top
        line, head = f"M{x} {source.top + source.height}V{y - 5}", f"M{x} {y}l-3.5 -6h7z"
    else:
        start, end = source.top + source.height // 2 + 5, target.top + target.height // 2 - 5
        reach = round(_GUTTER - (_GUTTER + 20) * distance / (distance + 4))
        line = f"M{source.left} {start}C{reach} {start} {reach} {end} {target.left - 5} {end}"
        head = f"M{target.left} {end}l-6 -3.5v7z"
    return f'<g class="arrow"><path class="line" d="{line}"/><path d="{head}"/></g>'
