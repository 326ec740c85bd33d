"""Drives Firefox; `python -m tests.browser.firefox` installs Debian's if there is none.

Playwright drives only its own build of Firefox, so this speaks Marionette, which every build has.
"""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

from tests.browser import apt, programs

SETTING = "GRAPHSCOPE_FIREFOX"
NAMES = ("firefox-esr", "firefox", "/Applications/Firefox.app/Contents/MacOS/firefox")
PATIENCE_SECONDS = 60
OFFLINE = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "app.normandy.enabled": False,
    "app.update.disabledForTesting": True,
    "browser.newtabpage.enabled": False,
    "browser.region.update.enabled": False,
    "browser.region.network.url": "",
    "browser.safebrowsing.downloads.enabled": False,
    "browser.safebrowsing.malware.enabled": False,
    "browser.safebrowsing.phishing.enabled": False,
    "browser.safebrowsing.update.enabled": False,
    "browser.startup.homepage_override.mstone": "ignore",
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.getAddons.cache.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
}


def find():
    """The browser that the setting names, else one on PATH, else None."""
    return programs.find(SETTING, NAMES)


def eventually(read):
    """Gives what `read` returns, once that is true."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := read()):
        assert time.monotonic() < deadline, "Firefox never got there"
        time.sleep(0.05)
    return value


class Firefox:
    """One tab. A selector is looked for inside the explorer, until it is there."""

    def __init__(self, stream):
        self._stream = stream
        self._receive()  # Its greeting.
        timeouts = {"implicit": 1000 * PATIENCE_SECONDS}
        self._command("NewSession", timeouts=timeouts)

    def open(self, url):
        self._command("Navigate", url=url)

    def click(self, selector):
        """With the mouse, since ElementClick takes a part of an SVG for out of view."""
        area = self._command("GetElementRect", id=self._element(selector))
        x, y = int(area["x"] + area["width"] / 2), int(area["y"] + area["height"] / 2)
        moves = [
            {"type": "pointerMove", "x": x, "y": y},
            {"type": "pointerDown", "button": 0},
            {"type": "pointerUp", "button": 0},
        ]
        self._command(
            "PerformActions", actions=[{"type": "pointer", "id": "mouse", "actions": moves}]
        )

    def type(self, selector, keys):
        self._command("ElementSendKeys", id=self._element(selector), text=keys)

    def text(self, selector):
        return self._command("GetElementProperty", id=self._element(selector), name="textContent")

    def _element(self, selector):
        by_css = {"using": "css selector"}
        self._command("FindElement", **by_css, value="#explorer")
        script = "return document.getElementById('explorer').shadowRoot"
        (root,) = eventually(lambda: self._command("ExecuteScript", script=script)).values()
        found = self._command(
            "FindElementFromShadowRoot", shadowRoot=root, **by_css, value=selector
        )
        (element,) = found.values()
        return element

    def _command(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._receive()
        if error is not None:
            raise RuntimeError(f"{command}: {error['error']}: {error['message']}")
        return result.get("value", result)

    def _receive(self):
        """A message is its length, a colon, and JSON."""
        length = b""
        while (byte := self._stream.read(1)) != b":":
            if not byte:
                raise RuntimeError("Firefox has ended")
            length += byte
        return json.loads(self._stream.read(int(length)))


@contextmanager
def launch(folder):
    """Its profile goes into `folder`, and so do its downloads."""
    path = find()
    if path is None:
        raise RuntimeError("found no Firefox; run python -m tests.browser.firefox")
    profile = folder / "profile"
    profile.mkdir()
    preferences = {
        **OFFLINE,
        "marionette.port": 0,
        "browser.download.folderList": 2,
        "browser.download.dir": str(folder),
        "browser.download.alwaysOpenPanel": False,
    }
    lines = [f'user_pref("{name}", {json.dumps(value)});' for name, value in preferences.items()]
    (profile / "user.js").write_text("\n".join(lines))
    command = [path, "--headless", "--marionette", "--no-remote", "--profile", str(profile)]
    port_file = profile / "MarionetteActivePort"
    with subprocess.Popen(command, env=os.environ | {"HOME": str(folder)}) as process:
        try:
            port = int(eventually(lambda: port_file.exists() and port_file.read_text()))
            connection = socket.create_connection(("127.0.0.1", port), 2 * PATIENCE_SECONDS)
            with connection, connection.makefile("rwb") as stream:
                yield Firefox(stream)
        finally:
            process.kill()


def main():
    if find() is None:
        for command in apt.install_commands("firefox-esr"):
            subprocess.run(command)
    path = find()
    if path is None:
        sys.exit(f"could not install Firefox; install it, or name one in {SETTING}")
    print(path)


if __name__ == "__main__":
    main()
