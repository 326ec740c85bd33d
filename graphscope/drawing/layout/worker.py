"""The script that runs Graphviz outside the user's process: DOT in, positions out.

It imports nothing of graphscope, and ends when its input closes, as it does when its parent dies.
"""

import faulthandler
import json
import sys
from typing import Any


def main() -> None:
    sys.path.extend(sys.argv[1:])
    import pygraphviz

    for line in sys.stdin:
        request = json.loads(line)
        # Graphviz holds the GIL, so only this watchdog can end a layout that outlives the parent.
        faulthandler.dump_traceback_later(request["seconds"], exit=True)
        answers = [_lay_out(pygraphviz.AGraph(string=source)) for source in request["sources"]]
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
