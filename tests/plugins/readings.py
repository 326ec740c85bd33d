"""All that a user reads off a trace, as JSON. As a script, it prints that of a file."""

import json
import sys

import graphscope as gs


def readings(trace):
    changing = [step for step in trace.steps if step.before and step.after and step.diff]
    everything = {
        "findings": [(repr(found), found.key, found.advice) for found in trace.findings],
        "gaps": trace.gaps,
        "figures": repr(list(trace.figures)),
        "cards": str(trace.summary),
        "refusals": [row.reasons for row in trace.not_delegated],
        "quant": [repr(node.quant) for node in trace.find("ChooseScales").after],
        "diffs": [[list(change.fields) for change in step.diff.changed] for step in changing],
        "picture": trace.find("ChooseScales").after.to_svg(),
    }
    return json.loads(json.dumps(everything))


if __name__ == "__main__":
    read = [readings(gs.load(path)) for path in sys.argv[1:]]
    assert not {"toy_npu", "torch"} & sys.modules.keys()
    print(json.dumps(read))
