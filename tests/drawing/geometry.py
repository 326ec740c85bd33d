"""Reads a picture back from its markup, and lists what is wrong with its geometry."""

import re
from collections import defaultdict
from xml.etree import ElementTree

from graphscope.drawing.picture import Rect
from graphscope.drawing.scene import text

FONTS = {"g-t": text.TITLE, "g-h": text.HEADER, "g-sign": text.HEADER, "g-p": text.PLAIN}
SOLID = {"g-box", "g-fold", "g-pill", "g-stub"}


def elements(picture):
    return [ElementTree.fromstring(markup) for _, markup in picture.parts]


def drawn(picture):
    """The (path, change) of every element that stands for a node."""
    found = (element for part in elements(picture) for element in part.iter())
    return {(e.get("data-node"), e.get("data-change")) for e in found if e.get("data-node")}


def groups(picture):
    """For each group's key, whether it is open."""
    found = (element for part in elements(picture) for element in part.iter())
    return {
        e.get("data-group"): e.get("aria-expanded") == "true" for e in found if e.get("data-group")
    }


def words(picture):
    return ["".join(line.itertext()) for part in elements(picture) for line in part.iter("text")]


def faults(picture):
    whole = Rect(0, 0, picture.width, picture.height)
    containers = [area for key, area in picture.groups.items()]
    boxes, texts, points, found = [], [], [], []
    for (bounds, _), part in zip(picture.parts, elements(picture), strict=True):
        if not within(bounds, whole):
            found.append(f"{bounds} is outside the picture")
        if part.get("data-mark"):
            continue
        x, y = map(float, re.findall(r"-?[\d.]+", part.get("transform", "0 0")))
        own = [("".join(line.itertext()), text_area(line, x, y)) for line in part.iter("text")]
        found += [f"{said!r} is clipped" for said, area in own if not within(area, bounds)]
        texts += [area for _, area in own]
        shapes = {name for shape in part.iter("rect") for name in shape.get("class").split()}
        body = Rect(bounds.x + 1, bounds.y + 1, bounds.width - 2, bounds.height - 2)
        if shapes & SOLID and not any(within(a, body) and a.height > 45 for a in containers):
            boxes.append(body)
        for path in part.iter("path"):
            if "g-line" in path.get("class"):
                line = [(x + dx, y + dy) for dx, dy in trace(path.get("d"))]
                if not all(within(Rect(*point, 0, 0), bounds) for point in line):
                    found.append(f"an edge leaves its bounds {bounds}")
                points += line
    for kind, areas in (("box", boxes), ("text", texts)):
        rows = defaultdict(list)
        for area in areas:
            keys = range(int(area.y // 50), int((area.y + area.height) // 50) + 1)
            others = {other for key in keys for other in rows[key] if overlap(area, other)}
            found += [f"{kind} {area} overlaps {other}" for other in others]
            for key in keys:
                rows[key].append(area)
        hit = {a for x, y in points for a in rows[int(y // 50)] if overlap(Rect(x, y, 0, 0), a)}
        found += [f"an edge crosses {kind} {area}" for area in hit]
    return found


def text_area(line, x, y):
    classes = line.get("class").split()
    font = FONTS.get(classes[0], text.CODE)
    width = text.width("".join(line.itertext()), font)
    shift = 1 if "g-end" in classes else 0.5 if {"g-mid", "g-sign"} & set(classes) else 0
    left, base = x + float(line.get("x")) - shift * width, y + float(line.get("y"))
    return Rect(left, base - 0.75 * font.size, width, 0.95 * font.size)


def trace(data):
    """Points along a path of absolute M, V and C commands."""
    x = y = 0
    for command, numbers in re.findall(r"([MVC])([^MVC]*)", data):
        values = [float(number) for number in numbers.split()]
        if command == "M":
            x, y = values
        elif command == "V":
            yield from ((x, step) for step in range(int(y), int(values[0]) + 1, 8))
            y = values[0]
        else:
            for t in (step / 16 for step in range(17)):
                shares = ((1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t * t * (1 - t), t**3)
                yield tuple(
                    sum(share * value for share, value in zip(shares, axis, strict=True))
                    for axis in ((x, *values[0::2]), (y, *values[1::2]))
                )
            x, y = values[4:]


def within(inner, outer):
    return (
        outer.x - 0.01 <= inner.x <= inner.x + inner.width <= outer.x + outer.width + 0.01
        and outer.y - 0.01 <= inner.y <= inner.y + inner.height <= outer.y + outer.height + 0.01
    )


def overlap(a, b):
    return (
        a.x + 0.5 < b.x + b.width
        and b.x + 0.5 < a.x + a.width
        and a.y + 0.5 < b.y + b.height
        and b.y + 0.5 < a.y + a.height
    )


def sides(diff):
    """The (path, change) of every node of both sides."""
    expected = set()
    for before, after, level in diff.levels():
        expected |= {(before + name, "removed") for name in level.removed}
        for name in level.after.by_name:
            change = (
                "added" if name in level.added else "changed" if name in level.changed else None
            )
            expected.add((after + name, change))
    return expected
