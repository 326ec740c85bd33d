"""A script that runs methods in ExecuTorch's runtime, which may abort or print, away from the user.

Its arguments are job files; for each it writes the outputs, or the error, beside it.
"""

import importlib
import sys
from pathlib import Path
from typing import Any


def main(jobs: list[str]) -> None:
    import torch

    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        # The public module adds nothing that is needed here, and imports the whole compiler.
        runtime = importlib.import_module("executorch.extension.pybindings._portable_lib")
    except ImportError:
        runtime = importlib.import_module("executorch.extension.pybindings.portable_lib")
    # The quantize and dequantize kernels for ops outside a delegate register on import.
    importlib.import_module("executorch.kernels.quantized")
    loaded: dict[str, Any] = {}
    for path in map(Path, jobs):
        print(f"\n== {path.stem}", file=sys.stderr, flush=True)
        job = torch.load(path, weights_only=True)
        try:
            if (program := job["files"][0]) not in loaded:
                loaded.clear()
                loaded[program] = runtime._load_for_executorch(*job["files"])
            answer = list(loaded[program].run_method(job["method"], job["inputs"]))
        except Exception as error:  # noqa: BLE001
            answer = str(error)  # type: ignore[assignment]
        torch.save(answer, path.with_suffix(".part"))
        path.with_suffix(".part").rename(path.with_suffix(".out"))


if __name__ == "__main__":
    main(sys.argv[1:])
