"""The share of changing steps whose values are checked, for int8 MobileNetV2 on each backend."""

from collections.abc import Iterator

import graphscope as gs
from benchmarks.workloads import Figure, Workloads, alarms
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
        steps = coverage(trace._analysis)
        faults = alarms(trace.findings)
        yield Figure(
            f"MobileNetV2 int8 through {backend}: changing steps that are checked",
            f"{steps.checked} of {steps.changing}; {len(faults)} errors and warnings",
            "90%",
            steps.checked >= 0.9 * steps.changing and not faults,
        )
