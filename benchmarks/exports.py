"""Sets what graphscope says of a failed export beside what `torch.export.draft_export` says.

A marked line counts for `draft_export` if its report, or its exception's traceback, names it. Its
fix is the program that it returns, which has its checks and its `dynamic_shapes` built in. One
test judges the fixes of both: the program must agree with eager on inputs that neither has seen.
"""

import importlib.util
import re
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

import torch
from torch.export import Dim, draft_export, export

import graphscope as gs
from benchmarks.workloads import Figure, Workloads
from tests.cases import export_fixes, exports

_OTHER_INPUTS = {
    "branch_on_padding": lambda: [torch.tensor([[3, 5, 2]]), torch.tensor([[0, 0, 1]])],
    "item_as_size": lambda: [torch.tensor([7, 3]), torch.tensor([2, 2])],
    "filtered_boxes": lambda: [torch.rand(200, 5) * 0.6, torch.rand(200, 5) * 3],
    "loop_over_busy": lambda: [torch.randn(5, 4) * 9, torch.ones(5, 4)],
    "len_fixes_batch": lambda: [torch.randn(2, 5, 4), torch.randn(16, 5, 4)],
    "table_too_short": lambda: [torch.randint(8, (1, 2)), torch.randint(8, (1, 16))],
    "numpy_then_branch": lambda: [torch.randn(8), torch.randn(8) / 100],
    "no_fake_kernel": lambda: [torch.randn(2, 4), torch.zeros(2, 4)],
}


@dataclass(frozen=True)
class Case:
    model: torch.nn.Module
    args: tuple
    shapes: object
    strict: bool
    others: list[tuple]


@dataclass(frozen=True)
class Answer:
    lines: set[int]
    offers_fix: bool
    fix_works: bool


def run(workloads: Workloads) -> Iterator[Figure]:
    all_ours, all_drafts = {}, {}
    for file, title in ((exports, "reported"), (export_fixes, "further")):
        marks = {name: {*at["needed"], *at["made"]} for name, at in file.EXPECTED.items()}
        names = [name for name in file.CASES if not name.endswith("_control")]
        drafts = {name: _draft(file, name) for name in names}  # Before a fix registers a kernel.
        ours = {name: _graphscope(file, name) for name in names}
        what = f"{len(names)} {title} failed exports"
        total = sum(map(len, marks.values()))
        found = _found(ours, marks)
        lines = f"{found} of {total}; draft_export {_found(drafts, marks)}"
        yield Figure(f"marked lines found in {what}", lines, "all", found == total)
        yield Figure(f"fixes that work in {what}", _fixes(ours, drafts))
        all_ours |= ours
        all_drafts |= drafts
    has_more = _working(all_ours) > _working(all_drafts)
    fixes = _fixes(all_ours, all_drafts)
    yield Figure(f"fixes that work in all {len(all_ours)}", fixes, "more than it", has_more)


def _found(answers: dict[str, Answer], marks: dict[str, set[int]]) -> int:
    return sum(len(lines & answers[name].lines) for name, lines in marks.items())


def _working(answers: dict[str, Answer]) -> int:
    return sum(answer.fix_works for answer in answers.values())


def _fixes(ours: dict[str, Answer], drafts: dict[str, Answer]) -> str:
    def share(answers: dict[str, Answer]) -> str:
        return f"{_working(answers)} of {sum(one.offers_fix for one in answers.values())} offered"

    return f"{share(ours)}; draft_export {share(drafts)}"


def _case(file: ModuleType, name: str) -> Case:
    torch.manual_seed(0)
    if name in _OTHER_INPUTS:
        return Case(*file.build(name), [(tensor,) for tensor in _OTHER_INPUTS[name]()])
    model, args, shapes, others = file.CASES[name]()
    return Case(model, args, shapes, False, others)


def _works(program: torch.export.ExportedProgram, case: Case) -> bool:
    try:
        for args in (case.args, *case.others):
            torch.testing.assert_close(program.module()(*args), case.model(*args))
    except Exception:  # noqa: BLE001
        return False
    return True


def _draft(file: ModuleType, name: str) -> Answer:
    case = _case(file, name)
    torch._logging.structured.INTERN_TABLE.clear()  # Else only a process's first report has lines.
    try:
        program = draft_export(
            case.model, case.args, dynamic_shapes=case.shapes, strict=case.strict
        )
    except Exception:  # noqa: BLE001
        return Answer(_lines_in(traceback.format_exc(), file), False, False)
    return Answer(_lines_in(str(program._report), file), True, _works(program, case))


def _lines_in(text: str, file: ModuleType) -> set[int]:
    path = re.escape(file.__file__)
    return {int(line) for line in re.findall(rf"{path}\W+(?:line|lineno)?\W*(\d+)", text)}


def _graphscope(file: ModuleType, name: str) -> Answer:
    case = _case(file, name)
    with gs.record(verify=True) as trace, suppress(Exception):
        export(case.model, case.args, dynamic_shapes=case.shapes, strict=case.strict)
    (finding,) = trace.findings
    lines = {int(source.rpartition(":")[2]) for source in finding.sources}
    if "graphscope tried this" not in finding.advice:
        return Answer(lines, False, False)
    try:
        return Answer(lines, True, _works(_follow(finding.advice, file, name), case))
    except Exception:  # noqa: BLE001
        return Answer(lines, True, False)


def _follow(advice: str, file: ModuleType, name: str) -> torch.export.ExportedProgram:
    """Does what the advice says, as its reader would: in a copy of the file."""
    checks = re.findall(r"Put `(.*?)` before \S+:(\d+)", advice)
    case = _case(_with_checks(file, checks) if checks else file, name)
    args, shapes = case.args, case.shapes
    if written := re.search(r"`dynamic_shapes=(.*?)`", advice):
        shapes = eval(written[1], {"Dim": Dim})
    for call in re.findall(r"Call `(.*?)` first", advice):
        eval(call, {"torch": torch})
    if "an example in which" in advice:
        args = tuple(torch.cat([tensor, tensor]) for tensor in args)
    return export(case.model, args, dynamic_shapes=shapes, strict=case.strict)


def _with_checks(file: ModuleType, checks: list[tuple[str, str]]) -> ModuleType:
    lines = Path(file.__file__).read_text().splitlines()
    for code, number in reversed(checks):
        line = lines[int(number) - 1]
        indent = line[: len(line) - len(line.lstrip())]
        lines[int(number) - 1] = f"{indent}{code}\n{line}"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "edited.py")
        path.write_text("\n".join(lines))
        spec = importlib.util.spec_from_file_location("edited", path)
        edited = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(edited)
    return edited
