"""Finds the parts of an explorer as a user does: by role and name, and by the documented hooks."""

from xml.etree import ElementTree

from tests.browser.lab import wait_until_shown


def node(explorer, path, change=None):
    kind = f"[data-change={change}]" if change else ""
    return explorer.locator(f'[data-node="{path}"]{kind}').first


def step(explorer, name):
    return explorer.get_by_role("treeitem").filter(has_text=name).first


def current_step(explorer):
    return explorer.get_by_role("treeitem", selected=True)


def go_to(explorer, name):
    step(explorer, name).click()
    wait_until_shown(explorer)


def button(explorer, name):
    return explorer.get_by_role("button", name=name, exact=True)


def inspector(explorer):
    return explorer.get_by_label("Inspector", exact=True)


def graph(explorer):
    return explorer.get_by_label("Graph", exact=True)


def centre(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def export(explorer):
    """Presses Export SVG; gives the file's name, and the changes that it shows by path."""
    with explorer.page.expect_download() as download:
        button(explorer, "Export SVG").click()
    drawn = ElementTree.parse(download.value.path()).iterfind(".//*[@data-change]")
    changes = {part.get("data-node"): part.get("data-change") for part in drawn}
    changes.pop(None, None)
    return download.value.suggested_filename, changes
