"""A real JupyterLab on loopback, and a notebook open in it, for tests and benchmarks."""

import ast
import json
import os
import secrets
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import nbformat
from jupyter_client import BlockingKernelClient

ROOT = Path(__file__).parents[2]
PATIENCE = 180
KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
SETTINGS = {
    "@jupyterlab/apputils-extension:notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/docmanager-extension:plugin": {"autosave": False},
}


def until(probe, what, patience=PATIENCE):
    """Polls until `probe` gives something true."""
    deadline = time.monotonic() + patience
    while not (result := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.1)
    return result


@contextmanager
def serve(folder, app="jupyterlab", overlay=None):
    """Starts a server that keeps all its files under `folder`; yields its address and token.

    The packages in the folder `overlay` stand in front of the installed ones.
    """
    places = {
        "JUPYTER_CONFIG_DIR": "config",
        "JUPYTER_DATA_DIR": "data",
        "JUPYTER_RUNTIME_DIR": "runtime",
        "JUPYTERLAB_SETTINGS_DIR": "settings",
        "JUPYTERLAB_WORKSPACES_DIR": "workspaces",
        "IPYTHONDIR": "ipython",
    }
    for name in (*places.values(), "notebooks"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    for plugin, values in SETTINGS.items():
        path = folder / "settings" / f"{plugin.replace(':', '/')}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    token = secrets.token_hex(16)
    environment = os.environ | {key: str(folder / name) for key, name in places.items()}
    environment |= {"JUPYTER_TOKEN": token, "PYTHONPATH": str(ROOT)}
    if overlay:
        environment["PYTHONPATH"] += f"{os.pathsep}{overlay}"
        environment["JUPYTER_PATH"] = str(overlay / "share" / "jupyter")
    if app == "notebook":
        environment["JUPYTERLAB_DIR"] = str(overlay / "share" / "jupyter" / "lab")
    options = (
        "--no-browser",
        "--allow-root",
        "--expose-app-in-browser",
        "--ip=127.0.0.1",
        f"--port={port}",
        "--ServerApp.port_retries=0",
        f"--ServerApp.root_dir={folder / 'notebooks'}",
        "--ServerApp.jpserver_extensions=jupyter_lsp=False",
        "--LabApp.extension_manager=readonly",
    )
    log = folder / "server.log"
    with log.open("w") as output:
        command = [sys.executable, "-m", app, *options]
        server = subprocess.Popen(command, env=environment, stdout=output, stderr=output)
    try:

        def listening():
            assert server.poll() is None, log.read_text()
            with socket.socket() as client:
                return client.connect_ex(("127.0.0.1", port)) == 0

        until(listening, "JupyterLab to start")
        yield f"http://127.0.0.1:{port}", token
    finally:
        server.terminate()
        try:
            server.wait(30)
        except subprocess.TimeoutExpired:
            server.kill()


class Notebook:
    """Runs cells through JupyterLab, and reads the kernel's state past it."""

    def __init__(self, page, folder):
        self.page = page
        self.folder = folder
        self.path = folder / "notebooks" / "lowering.ipynb"
        self.kernel = BlockingKernelClient()
        self.errors = []
        page.on("pageerror", lambda error: self.errors.append(error.stack or error.message))

    def start(self, address, token, app):
        nbformat.write(nbformat.v4.new_notebook(metadata={"kernelspec": KERNEL}), self.path)
        route = "notebooks" if app == "notebook" else "lab/tree"
        self.page.goto(f"{address}/{route}/{self.path.name}?token={token}")
        self.wait_until_open()
        self.page.evaluate("jupyterapp.restored.then(() => jupyterapp.shell.collapseLeft())")
        (connection,) = (self.folder / "runtime").glob("kernel-*.json")
        self.kernel.load_connection_file(str(connection))
        self.kernel.start_channels(iopub=False, stdin=False, hb=False, control=False)

    def wait_until_open(self, name=None):
        self.page.wait_for_function(
            """name => {
                const panel = window.jupyterapp?.shell.currentWidget;
                const idle = panel?.sessionContext?.kernelDisplayStatus == "idle";
                return idle && panel.context.path == name;
            }""",
            arg=name or self.path.name,
        )

    def command(self, name, **arguments):
        script = "async ([name, args]) => { await jupyterapp.commands.execute(name, args) }"
        self.page.evaluate(script, [name, arguments])

    def theme(self, name):
        self.command("apputils:change-theme", theme=f"JupyterLab {name}")
        self.page.locator(f"body[data-jp-theme-name='JupyterLab {name}']").wait_for(
            state="attached"
        )
        self.page.locator("#jupyterlab-splash").wait_for(state="detached")

    def clear(self):
        """Deletes every cell."""
        self.command("notebook:select-all")
        self.command("notebook:delete-cell")

    def run(self, code, wait=True):
        """Runs `code` in a new last cell, and returns that cell."""
        position = self.page.evaluate(
            """async ([code, wait]) => {
                const notebook = jupyterapp.shell.currentWidget.content;
                const cells = notebook.model.sharedModel;
                const last = cells.cells.at(-1);
                if (last && !last.getSource()) last.setSource(code);
                else cells.addCell({cell_type: "code", source: code, metadata: {trusted: true}});
                notebook.deselectAll();
                const position = (notebook.activeCellIndex = cells.cells.length - 1);
                const done = jupyterapp.commands.execute("notebook:run-cell");
                if (wait) await done;
                return position;
            }""",
            [code, wait],
        )
        cell = self.page.locator(".jp-Notebook .jp-CodeCell").nth(position)
        failure = cell.locator("[data-mime-type='application/vnd.jupyter.stderr']")
        assert not any("Traceback" in text for text in failure.all_inner_texts()), (
            failure.all_inner_texts()
        )
        return cell

    def show(self, code):
        """Runs a cell that displays an explorer, and returns that once it has its picture."""
        explorer = self.run(code).locator(".graphscope").first
        wait_until_shown(explorer)
        explorer.evaluate("root => root.scrollIntoView({block: 'center'})")
        return explorer

    def execute(self, code, **expressions):
        """Runs `code` in the kernel with no cell; gives each expression's literal value."""
        reply = self.kernel.execute(
            code, silent=True, user_expressions=expressions, reply=True, timeout=10 * PATIENCE
        )["content"]
        values = reply.get("user_expressions", {})
        for part in (reply, *values.values()):
            assert part["status"] == "ok", "\n".join(part["traceback"])
        return {key: ast.literal_eval(value["data"]["text/plain"]) for key, value in values.items()}

    def value(self, expression):
        return self.execute("", value=expression)["value"]

    def expect(self, expression, expected):
        """The browser's messages take a moment to reach the kernel."""
        try:
            until(lambda: self.value(expression) == expected, expression, patience=30)
        except TimeoutError:
            assert self.value(expression) == expected


def wait_until_shown(explorer):
    """Waits until an explorer shows what was last asked of it."""
    explorer.and_(explorer.page.locator("[aria-busy=false]")).wait_for()


@contextmanager
def open_notebook(browser, folder, app="jupyterlab", overlay=None, **options):
    """`options` are those of Playwright's `new_context`."""
    with serve(folder, app, overlay) as (address, token):
        context = browser.new_context(**{"viewport": {"width": 1440, "height": 960}} | options)
        context.set_default_timeout(PATIENCE * 1000)
        notebook = Notebook(context.new_page(), folder)
        try:
            notebook.start(address, token, app)
            context.set_default_timeout(60_000)
            yield notebook
        finally:
            notebook.kernel.stop_channels()
            context.close()
