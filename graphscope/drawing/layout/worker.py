"""The script that runs Graphviz outside the user's process: DOT in, positions out.

It imports nothing of graphscope. If its parent dies, it ends: at once while it waits, since its
input closes, and else after the layout that it is working on.
"""

import faulthandler
import json
import os
import sys
from typing import Any


def main() -> None:
    parent = os.getppid()
    sys.path.extend(sys.argv[1:])
    import pygraphviz

    for line in sys.stdin:
        request = json.loads(line)
        # Graphviz holds the GIL, so only this watchdog can end a single layout that takes long.
        faulthandler.dump_traceback_later(request["seconds"], exit=True)
        answers = []
        for source in request["sources"]:
            if os.getppid() != parent:
                return
            answers.append(_lay_out(pygraphviz.AGraph(string=source)))
        faulthandler.cancel_dump_traceback_later()
        print(json.dumps(answers), flush=True)


def _lay_out(graph: Any) -> list[int]:
    """The x of each node. The nodes are named by their numbers."""
    graph.layout("dot")
    xs = []
    for node in sorted(graph, key=int):
        x, _, _ = node.attr["pos"].partition(",")
        xs.append(round(float(x)))
    graph.close()
    return xs


if __name__ == "__main__":
    main()
