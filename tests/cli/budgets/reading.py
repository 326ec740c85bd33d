"""Reads the Markdown of a check as a pull request shows it."""

from xml.etree import ElementTree

from markdown_it import MarkdownIt


def rendered(markdown):
    html = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown)
    return ElementTree.fromstring(f"<body>{html}</body>")


def text_of(element):
    return "".join(element.itertext())


def table(markdown, *columns):
    """These cells of each row."""
    lines = [[text_of(cell) for cell in row] for row in rendered(markdown).iter("tr")]
    return [tuple(line[lines[0].index(column)] for column in columns) for line in lines[1:]]


def items(markdown):
    return [text_of(item) for item in rendered(markdown).iter("li")]


def headline(markdown):
    return text_of(rendered(markdown)[0]).rpartition(": ")[2]
