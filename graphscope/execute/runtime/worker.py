"""A script that runs methods in ExecuTorch's runtime, which may abort or print, away from the user.

Its arguments are job files; for each it writes the outputs, or the error, beside it.
"""

import importlib
import mmap
import struct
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
            if job["method"] is None:
                answer = _reference_model(job)
            elif "stops" in job:
                answer = _stopping(runtime, job)
            else:
                if (program := job["files"][0]) not in loaded:
                    loaded.clear()
                    loaded[program] = runtime._load_for_executorch(*job["files"])
                answer = list(loaded[program].run_method(job["method"], job["inputs"]))
        except Exception as error:  # noqa: BLE001
            answer = str(error)  # type: ignore[assignment]
        torch.save(answer, path.with_suffix(".part"))
        path.with_suffix(".part").rename(path.with_suffix(".out"))


def _reference_model(job: dict[str, Any]) -> list[Any]:
    import torch

    model = importlib.import_module("tosa_reference_model")
    inputs = [x.contiguous().numpy() for x in job["inputs"]]
    # TOSA's integers have no sign: it is the operators that give them one.
    inputs = [x.view(x.dtype.name.removeprefix("u")) for x in inputs]
    outputs, status = model.run(Path(job["files"][0]).read_bytes(), inputs)
    if status != model.GraphStatus.TOSA_VALID:
        raise RuntimeError(f"the TOSA reference model gave {status}")
    return [torch.from_numpy(x.copy()) for x in outputs]


def _stopping(runtime: Any, job: dict[str, Any]) -> list[Any]:
    """The runtime reads the mapped file as it goes, so two numbers there choose where it stops."""
    data = {"data_path": job["files"][1]} if job["files"][1:] else {}
    method = runtime._load_program(job["files"][0], **data).load_method(job["method"])
    values = []
    with open(job["files"][0], "r+b") as file, mmap.mmap(file.fileno(), 0) as program:
        whole = [struct.unpack_from("<I", program, place)[0] for place in job["places"]]
        for numbers in (*job["stops"], whole):
            method.set_inputs(job["inputs"])
            for place, number in zip(job["places"], numbers, strict=True):
                struct.pack_into("<I", program, place, number)
            method.execute()
            values.append(method.get_outputs()[0])
    return values


if __name__ == "__main__":
    main(sys.argv[1:])
