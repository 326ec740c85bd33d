"""The colours and fonts of a picture, as a style sheet with literal values."""

from functools import cache

from graphscope.drawing.scene.text import CODE, HEADER, PLAIN, TITLE

_SANS = 'Arial,Helvetica,"Liberation Sans",Arimo,sans-serif'
_MONO = 'Menlo,Consolas,"DejaVu Sans Mono","Liberation Mono",monospace'

# Each is for the light theme, then for the dark one.
_COLOURS = {
    "page": ("#ffffff", "#111316"),
    "box": ("#ffffff", "#22262c"),
    "border": ("#c3c9d1", "#4a515b"),
    "text": ("#1f2429", "#e7ebef"),
    "faint": ("#626b76", "#9ba5b1"),
    "edge": ("#8a929c", "#78828e"),
    "added": ("#1a7f37", "#4cc366"),
    "removed": ("#cf222e", "#f9736b"),
    "changed": ("#9f6200", "#e0a838"),
    "error": ("#cf222e", "#f9736b"),
    "warning": ("#b86a00", "#e0a838"),
    "note": ("#626b76", "#9ba5b1"),
}
_HUES = {
    "blue": ("#2563c9", "#6aa5ff"),
    "teal": ("#128577", "#3fc7b5"),
    "orange": ("#dd7420", "#f59a4d"),
    "cyan": ("#0b86ad", "#4cc4ea"),
    "violet": ("#7445cc", "#b597fa"),
    "indigo": ("#4349b8", "#949aff"),
    "pink": ("#bb3f8c", "#ee86c3"),
    "brown": ("#8a6a45", "#c5a47e"),
    "grey": ("#98a0aa", "#6f7985"),
    "ink": ("#39414b", "#c9d1da"),
}
# From the best figure to the worst, each with the colour of its text. Both themes have the same.
_HEAT = (
    ("#cfe3f5", "#1f2429"),
    ("#fbe9a6", "#1f2429"),
    ("#f9c064", "#1f2429"),
    ("#ef8137", "#1f2429"),
    ("#c1272d", "#ffffff"),
)


@cache
def stylesheet(dark: bool) -> str:
    """Plain class selectors only, which every SVG renderer follows. It sets no background."""
    c = {name: pair[dark] for name, pair in (_COLOURS | _HUES).items()}

    def tint(name: str, share: float, base: str = "page") -> str:
        return _mix(c[base], c[name], share * (1.6 if dark else 1))

    rules = {
        ".g-t,.g-h,.g-p,.g-sign": f"font-family:{_SANS};fill:{c['text']}",
        ".g-t": f"font-size:{TITLE.size}px;font-weight:700",
        ".g-h": f"font-size:{HEADER.size}px;font-weight:700",
        ".g-p": f"font-size:{PLAIN.size}px;fill:{c['faint']}",
        ".g-c": f"font-family:{_MONO};font-size:{CODE.size}px;fill:{c['faint']}",
        ".g-end": "text-anchor:end",
        ".g-mid": "text-anchor:middle",
        ".g-hit": "fill:#fff;fill-opacity:0",
        ".g-box": f"fill:{c['box']};stroke:{c['border']}",
        ".g-rule": f"fill:none;stroke:{c['border']};stroke-opacity:.6",
        ".g-fold": f"fill:{tint('faint', 0.08)};stroke:{c['border']}",
        ".g-under": f"fill:{c['page']};stroke:{c['border']};stroke-opacity:.7",
        ".g-frame": f"fill:{c['faint']};fill-opacity:.028;stroke:{c['border']};stroke-opacity:.8",
        ".g-run": "fill:none;stroke-dasharray:2 4",
        ".g-stub": f"fill:{c['page']};stroke:{c['edge']};stroke-dasharray:1 2",
        ".g-pill": f"fill:{tint('violet', 0.1)};stroke:{tint('violet', 0.45)}",
        ".g-chip": f"fill:{tint('violet', 0.2)};stroke:{tint('violet', 0.45)}",
        ".g-line": f"fill:none;stroke:{c['edge']};stroke-width:1.25",
        ".g-tip": f"fill:{c['edge']}",
        ".g-muted": "opacity:.72",
    }
    for hue in _HUES:
        rules[f".g-{hue}"] = f"fill:{c[hue]}"
        rules[f".g-in-{hue}"] = f"fill:{tint(hue, 0.06)};fill-opacity:1;stroke:{tint(hue, 0.4)}"
        rules[f".g-of-{hue}"] = f"fill:{tint(hue, 0.14, 'box')};stroke:{tint(hue, 0.5)}"
    for name in ("added", "removed", "changed", "error", "warning", "note"):
        rules[f".g-{name}"] = f"fill:{c[name]}"
    for change in ("added", "removed", "changed"):
        dashes = f";stroke-dasharray:{'5 3' if change == 'removed' else 'none'}"
        fill = _mix(c["page"], "#f0b400", 0.11) if change == "changed" else tint(change, 0.08)
        stroke = f"stroke:{c[change]};stroke-opacity:1;stroke-width:1.4{dashes}"
        rules[f".g-is-{change}"] = f"fill:{fill};fill-opacity:1;{stroke}"
        rules[f".g-on-{change}"] = stroke
    for heat, (fill, ink) in enumerate(_HEAT):
        rules[f".g-heat{heat}"], rules[f".g-on-heat{heat}"] = f"fill:{fill}", f"fill:{ink}"
    rules[".g-wash"] = "fill-opacity:.17"
    rules[".g-cool"], rules[".g-soft"] = f"fill:{c['blue']}", f"fill:{tint('blue', 0.27)}"
    rules[".g-hot"] = f"fill:{c['orange']}"
    rules[".g-parted"] = f"stroke:{c['page']}"
    rules[".g-trend"] = f"stroke:{c['ink']};stroke-width:1.6;stroke-linecap:round"
    rules[".g-over"] = f"paint-order:stroke;stroke:{c['page']};stroke-width:3"
    rules[".g-large"] = "font-size:20px"
    rules[".g-quiet"] = f"stroke:{tint('changed', 0.55)}"
    rules[".g-thin"] = "stroke-width:.8;stroke-dasharray:none"
    rules[".g-sign"] = f"font-size:12px;font-weight:700;text-anchor:middle;fill:{c['page']}"
    rules[".g-halo"] = f"stroke:{c['page']};stroke-width:2"
    rules[".g-page"] = f"fill:{c['page']}"
    return "".join(f"{selector}{{{body}}}" for selector, body in rules.items())


def _mix(base: str, other: str, share: float) -> str:
    pairs = zip(bytes.fromhex(base[1:]), bytes.fromhex(other[1:]), strict=True)
    return "#" + bytes(round(a + (b - a) * share) for a, b in pairs).hex()
