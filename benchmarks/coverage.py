"""The share of changing steps whose values are checked, for int8 MobileNetV2 on each backend."""

from collections.abc import Iterator

import graphscope as gs
from benchmarks.workloads import Figure, Workloads
from graphscope.analysis.facts.coverage import coverage


def run(workloads: Workloads) -> Iterator[Figure]:
    from tests.cases import arm, models

    lowerings = {
        "XNNPACK": models.lower_mobilenet_v2,
        "Arm TOSA": lambda: arm.lower_to_tosa(*models.mobilenet_v2()),
        "Cortex-M": lambda: arm.lower_to_cortex_m(*models.mobilenet_v2()),
    }
    for backend, lower in lowerings.items():
        with gs.record(verify=True) as trace:
            lower()
        checked, changing, _ = coverage(trace._analysis)
        faults = [f for f in trace.findings if f.severity != "note" and f.rule != "not-delegated"]
        measured = f"{checked} of {changing}; {len(faults)} errors and warnings"
        work = f"MobileNetV2 int8 through {backend}: changing steps that are checked"
        yield Figure(work, measured, "90%", checked >= 0.9 * changing and not faults)
