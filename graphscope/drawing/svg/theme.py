"""The colours and fonts of a picture, as a style sheet with literal values."""

from functools import cache
from typing import NamedTuple

from graphscope.drawing.scene.text import CODE, HEADER, PLAIN, TITLE

_SANS = 'Arial,Helvetica,"Liberation Sans",Arimo,sans-serif'
_MONO = 'Menlo,Consolas,"DejaVu Sans Mono","Liberation Mono",monospace'


class _Colour(NamedTuple):
    light: str
    dark: str


class _Heat(NamedTuple):
    fill: str
    text: str


_COLOURS = {
    "page": _Colour("#ffffff", "#111316"),
    "box": _Colour("#ffffff", "#22262c"),
    "border": _Colour("#c3c9d1", "#4a515b"),
    "text": _Colour("#1f2429", "#e7ebef"),
    "faint": _Colour("#626b76", "#9ba5b1"),
    "edge": _Colour("#8a929c", "#78828e"),
    "added": _Colour("#1a7f37", "#4cc366"),
    "removed": _Colour("#cf222e", "#f9736b"),
    "changed": _Colour("#9f6200", "#e0a838"),
    "error": _Colour("#cf222e", "#f9736b"),
    "warning": _Colour("#b86a00", "#e0a838"),
    "note": _Colour("#626b76", "#9ba5b1"),
}
_HUES = {
    "blue": _Colour("#2563c9", "#6aa5ff"),
    "teal": _Colour("#128577", "#3fc7b5"),
    "orange": _Colour("#dd7420", "#f59a4d"),
    "cyan": _Colour("#0b86ad", "#4cc4ea"),
    "violet": _Colour("#7445cc", "#b597fa"),
    "indigo": _Colour("#4349b8", "#949aff"),
    "pink": _Colour("#bb3f8c", "#ee86c3"),
    "brown": _Colour("#8a6a45", "#c5a47e"),
    "grey": _Colour("#98a0aa", "#6f7985"),
    "ink": _Colour("#39414b", "#c9d1da"),
}
# From the best figure to the worst. Both themes have the same.
_HEAT = (
    _Heat("#cfe3f5", "#1f2429"),
    _Heat("#fbe9a6", "#1f2429"),
    _Heat("#f9c064", "#1f2429"),
    _Heat("#ef8137", "#1f2429"),
    _Heat("#c1272d", "#ffffff"),
)


@cache
def stylesheet(dark: bool) -> str:
    """Plain class selectors only, which every SVG renderer follows. It sets no background."""
    colours = {name: both.dark if dark else both.light for name, both in (_COLOURS | _HUES).items()}

    def tint(name: str, share: float, base: str = "page") -> str:
        return _mix(colours[base], colours[name], share * (1.6 if dark else 1))

    rules = {
        ".g-t,.g-h,.g-p,.g-sign": f"font-family:{_SANS};fill:{colours['text']}",
        ".g-t": f"font-size:{TITLE.size}px;font-weight:700",
        ".g-h": f"font-size:{HEADER.size}px;font-weight:700",
        ".g-p": f"font-size:{PLAIN.size}px;fill:{colours['faint']}",
        ".g-c": f"font-family:{_MONO};font-size:{CODE.size}px;fill:{colours['faint']}",
        ".g-end": "text-anchor:end",
        ".g-mid": "text-anchor:middle",
        ".g-hit": "fill:#fff;fill-opacity:0",
        ".g-box": f"fill:{colours['box']};stroke:{colours['border']}",
        ".g-rule": f"fill:none;stroke:{colours['border']};stroke-opacity:.6",
        ".g-fold": f"fill:{tint('faint', 0.08)};stroke:{colours['border']}",
        ".g-under": f"fill:{colours['page']};stroke:{colours['border']};stroke-opacity:.7",
        ".g-frame": (
            f"fill:{colours['faint']};fill-opacity:.028;"
            f"stroke:{colours['border']};stroke-opacity:.8"
        ),
        ".g-run": "fill:none;stroke-dasharray:2 4",
        ".g-stub": f"fill:{colours['page']};stroke:{colours['edge']};stroke-dasharray:1 2",
        ".g-pill": f"fill:{tint('violet', 0.1)};stroke:{tint('violet', 0.45)}",
        ".g-chip": f"fill:{tint('violet', 0.2)};stroke:{tint('violet', 0.45)}",
        ".g-line": f"fill:none;stroke:{colours['edge']};stroke-width:1.25",
        ".g-tip": f"fill:{colours['edge']}",
        ".g-muted": "opacity:.72",
    }
    for hue in _HUES:
        rules[f".g-{hue}"] = f"fill:{colours[hue]}"
        rules[f".g-in-{hue}"] = f"fill:{tint(hue, 0.06)};fill-opacity:1;stroke:{tint(hue, 0.4)}"
        rules[f".g-of-{hue}"] = f"fill:{tint(hue, 0.14, 'box')};stroke:{tint(hue, 0.5)}"
    for name in ("added", "removed", "changed", "error", "warning", "note"):
        rules[f".g-{name}"] = f"fill:{colours[name]}"
    for change in ("added", "removed", "changed"):
        dashes = "5 3" if change == "removed" else "none"
        stroke = f"stroke:{colours[change]};stroke-opacity:1;stroke-width:1.4"
        stroke += f";stroke-dasharray:{dashes}"
        fill = _mix(colours["page"], "#f0b400", 0.11) if change == "changed" else tint(change, 0.08)
        rules[f".g-is-{change}"] = f"fill:{fill};fill-opacity:1;{stroke}"
        rules[f".g-on-{change}"] = stroke
    for level, heat in enumerate(_HEAT):
        rules[f".g-heat{level}"] = f"fill:{heat.fill}"
        rules[f".g-on-heat{level}"] = f"fill:{heat.text}"
    rules[".g-wash"] = "fill-opacity:.17"
    rules[".g-cool"] = f"fill:{colours['blue']}"
    rules[".g-soft"] = f"fill:{tint('blue', 0.27)}"
    rules[".g-hot"] = f"fill:{colours['orange']}"
    rules[".g-parted"] = f"stroke:{colours['page']}"
    rules[".g-trend"] = f"stroke:{colours['ink']};stroke-width:1.6;stroke-linecap:round"
    rules[".g-goal"] = f"stroke:{colours['added']};stroke-width:1.4;stroke-dasharray:5 3"
    rules[".g-ring"] = f"fill:{tint('orange', 0.2)};stroke:{colours['orange']};stroke-width:2.5"
    rules[".g-code"] = f"white-space:pre;fill:{colours['text']}"
    rules[".g-over"] = f"paint-order:stroke;stroke:{colours['page']};stroke-width:3"
    rules[".g-large"] = "font-size:20px"
    rules[".g-quiet"] = f"stroke:{tint('changed', 0.55)}"
    rules[".g-thin"] = "stroke-width:.8;stroke-dasharray:none"
    rules[".g-sign"] = f"font-size:12px;font-weight:700;text-anchor:middle;fill:{colours['page']}"
    rules[".g-halo"] = f"stroke:{colours['page']};stroke-width:2"
    rules[".g-page"] = f"fill:{colours['page']}"
    return "".join(f"{selector}{{{body}}}" for selector, body in rules.items())


def _mix(base: str, other: str, share: float) -> str:
    """`base` with a share of `other` in it. Both are written `#rrggbb`."""
    channels = zip(bytes.fromhex(base[1:]), bytes.fromhex(other[1:]), strict=True)
    return "#" + bytes(round(start + (end - start) * share) for start, end in channels).hex()
