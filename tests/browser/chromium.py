"""Finds Chromium or Chrome; `python -m tests.browser.chromium` installs one if there is none."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.browser import apt, programs

SETTING = "GRAPHSCOPE_CHROMIUM"
NAMES = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "chrome",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
)
FLAGS = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)


def find(playwright):
    """The browser that the setting names, else one on PATH, else Playwright's own, else None."""
    if path := programs.find(SETTING, NAMES):
        return path
    own = playwright.chromium.executable_path
    return own if Path(own).exists() else None


@contextmanager
def launch():
    with sync_playwright() as playwright:
        path = find(playwright)
        if path is None:
            raise RuntimeError("found no Chromium or Chrome; run python -m tests.browser.chromium")
        browser = playwright.chromium.launch(executable_path=path, args=FLAGS)
        try:
            yield browser
        finally:
            browser.close()


def installers():
    """Each is a list of commands, to be tried in turn."""
    yield apt.install_commands("chromium", "fonts-liberation", "fonts-dejavu-core")
    yield [[sys.executable, "-m", "playwright", "install", "chromium"]]


def main():
    with sync_playwright() as playwright:
        remaining = installers()
        while (path := find(playwright)) is None:
            commands = next(remaining, None)
            if commands is None:
                sys.exit(f"could not install Chromium; install it, or name one in {SETTING}")
            for command in commands:
                subprocess.run(command)
    print(path)


if __name__ == "__main__":
    main()
