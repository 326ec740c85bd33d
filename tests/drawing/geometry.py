"""Reads a picture back from its markup, and lists what is wrong with its geometry."""

import re
from collections import defaultdict
from itertools import pairwise
from xml.etree import ElementTree

from graphscope.drawing.picture import Rect
from graphscope.drawing.scene import text

FONTS = {"g-t": text.TITLE, "g-h": text.HEADER, "g-sign": text.HEADER, "g-p": text.PLAIN}
SOLID = {"g-box", "g-fold", "g-pill", "g-stub"}
REACH = 7
"""How far from its box an edge may end: the length of an arrow's tip."""


def elements(picture):
    return [ElementTree.fromstring(markup) for _, markup in picture.parts]


def all_elements(picture):
    return [element for part in elements(picture) for element in part.iter()]


def drawn(picture):
    """The (path, change) of every element that stands for a node."""
    nodes = [element for element in all_elements(picture) if "data-node" in element.attrib]
    return {(node.get("data-node"), node.get("data-change")) for node in nodes}


def groups(picture):
    """For each group's key, whether it is open."""
    headers = [element for element in all_elements(picture) if "data-group" in element.attrib]
    return {header.get("data-group"): header.get("aria-expanded") == "true" for header in headers}


def words(picture):
    return ["".join(line.itertext()) for part in elements(picture) for line in part.iter("text")]


def faults(picture):
    whole = Rect(0, 0, picture.width, picture.height)
    found = []
    boxes = []
    texts = []
    edge_points = []
    for (bounds, _), part in zip(picture.parts, elements(picture), strict=True):
        if not within(bounds, whole):
            found.append(f"{bounds} is outside the picture")
        if part.get("data-mark"):
            continue
        x, y = offset(part)
        for line in part.iter("text"):
            area = text_area(line).moved(x, y)
            texts.append(area)
            if not within(area, bounds):
                found.append(f"{''.join(line.itertext())!r} is clipped")
        body = bounds.grown(-1)
        if is_solid(part) and not holds_open_group(body, picture):
            boxes.append(body)
        for path in part.iter("path"):
            if "g-line" in path.get("class"):
                points = [Rect(x + right, y + down, 0, 0) for right, down in trace(path.get("d"))]
                edge_points += points
                if not all(within(point, bounds) for point in points):
                    found.append(f"an edge leaves its bounds {bounds}")
    return found + collisions("box", boxes, edge_points) + collisions("text", texts, edge_points)


def loose_ends(picture):
    """Each stroke of an edge begins and ends at a box or an arrow's tip, or meets another."""
    solids = []
    strokes = []
    for (bounds, _), part in zip(picture.parts, elements(picture), strict=True):
        if is_solid(part):
            solids.append(bounds.grown(REACH))
        x, y = offset(part)
        for path in part.iter("path"):
            if "g-line" in path.get("class"):
                for data in re.findall("M[^M]*", path.get("d")):
                    strokes.append([(x + right, y + down) for right, down in corners(data)])
    ends = {stroke[0] for stroke in strokes} - {end for stroke in strokes for end in stroke[1:]}
    ends |= {stroke[-1] for stroke in strokes} - {end for stroke in strokes for end in stroke[:-1]}
    uprights = defaultdict(list)
    for stroke in strokes:
        for (x, top), (next_x, bottom) in pairwise(stroke):
            if x == next_x:
                uprights[x].append((top, bottom))
    return [
        f"an edge ends at {x, y}, where nothing is"
        for x, y in ends
        if not any(top < y < bottom for top, bottom in uprights[x])
        and not any(within(Rect(x, y, 0, 0), solid) for solid in solids)
    ]


def offset(part):
    return map(float, re.findall(r"-?[\d.]+", part.get("transform", "0 0")))


def corners(data):
    """Where each command of a path of absolute M, V and C commands leads."""
    x = 0
    for command, numbers in re.findall(r"([MVC])([^MVC]*)", data):
        *others, y = map(float, numbers.split())
        if command != "V":
            x = others[-1]
        yield x, y


def is_solid(part):
    return any(SOLID.intersection(shape.get("class").split()) for shape in part.iter("rect"))


def holds_open_group(body, picture):
    """A bar or a fold is lower than this."""
    return any(group.height > 45 and within(group, body) for group in picture.groups.values())


def collisions(kind, areas, edge_points):
    """Only what shares a stripe of the picture is compared, which keeps a large picture quick."""
    found = []
    by_stripe = defaultdict(list)
    for area in areas:
        others = {other for stripe in stripes(area) for other in by_stripe[stripe]}
        found += [f"{kind} {area} overlaps {other}" for other in others if overlap(area, other)]
        for stripe in stripes(area):
            by_stripe[stripe].append(area)
    crossed = set()
    for point in edge_points:
        (stripe,) = stripes(point)
        crossed.update(area for area in by_stripe[stripe] if overlap(point, area))
    return found + [f"an edge crosses {kind} {area}" for area in crossed]


def stripes(area):
    return range(int(area.y // 50), int((area.y + area.height) // 50) + 1)


def text_area(line):
    classes = line.get("class").split()
    font = FONTS.get(classes[0], text.CODE)
    width = text.width("".join(line.itertext()), font)
    left = float(line.get("x"))
    if "g-end" in classes:
        left -= width
    elif "g-mid" in classes or "g-sign" in classes:
        left -= width / 2
    baseline = float(line.get("y"))
    return Rect(left, baseline - 0.75 * font.size, width, 0.95 * font.size)


def trace(data):
    """Points along a path of absolute M, V and C commands."""
    x = y = 0
    for command, numbers in re.findall(r"([MVC])([^MVC]*)", data):
        values = [float(number) for number in numbers.split()]
        if command == "M":
            x, y = values
        elif command == "V":
            (end,) = values
            yield from ((x, step) for step in range(int(y), int(end) + 1, 8))
            y = end
        else:
            x1, y1, x2, y2, end_x, end_y = values
            for step in range(17):
                yield bezier(step / 16, x, x1, x2, end_x), bezier(step / 16, y, y1, y2, end_y)
            x, y = end_x, end_y


def bezier(share, start, first, second, end):
    rest = 1 - share
    near_start = rest**3 * start + 3 * share * rest**2 * first
    return near_start + 3 * share**2 * rest * second + share**3 * end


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
            if name in level.added:
                expected.add((after + name, "added"))
            else:
                expected.add((after + name, "changed" if name in level.changed else None))
    return expected
