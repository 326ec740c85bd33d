"""The script that runs Graphviz apart from the user's process: DOT in, positions out.

It imports nothing of graphscope, and ends when its input closes, as it does when its parent dies.
"""

import faulthandler
import json
import sys


def main() -> None:
    sys.path.extend(sys.argv[1:])
    import pygraphviz

    for line in sys.stdin:
        seconds, sources = json.loads(line)
        # Graphviz holds the GIL, so only this watchdog can end a layout that outlives the parent.
        faulthandler.dump_traceback_later(seconds, exit=True)
        answers = []
        for source in sources:
            graph = pygraphviz.AGraph(string=source)
            graph.layout("dot")
            xs = {int(node): float(node.attr["pos"].partition(",")[0]) for node in graph}
            answers.append([round(xs[vertex]) for vertex in range(len(xs))])
            graph.close()
        faulthandler.cancel_dump_traceback_later()
        print(json.dumps(answers), flush=True)


if __name__ == "__main__":
    main()
