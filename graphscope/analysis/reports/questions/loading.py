"""The card that says what a runtime must link to load the file, and what the inputs must be."""

from collections import Counter
from collections.abc import Sequence

from graphscope.analysis.facts import loading
from graphscope.analysis.facts.loading import BACKEND, InputRow, OperatorRow
from graphscope.analysis.figures import MethodFacts
from graphscope.analysis.reports.parts import MOST_ROWS, Card, Row, dotted, grouped
from graphscope.analysis.reports.tables import Cell, some
from graphscope.analysis.reports.unanswered import unanswered
from graphscope.analysis.wording import counted
from graphscope.model.pte import KERNEL
from graphscope.plugins.libraries import PORTABLE, RUNTIME

NO_LIBRARY = "no known library"
SELECTION_OPTION = "EXECUTORCH_SELECT_OPS_LIST"
INPUTS_UNKNOWN = "What the inputs must be is unknown without the .pte: open that."


def loading_card(facts: MethodFacts) -> Card:
    if facts.owner.plan is None:
        return unanswered("loading")
    operators = sorted(loading.operators(facts.owner), key=_urgency)
    lacking = [row for row in operators if _lacks_kernel(row)]
    inputs = loading.inputs(facts.owner)
    input_rows = _input_rows(inputs or ())
    rows = (*input_rows, *map(_operator_row, operators))
    notes = [INPUTS_UNKNOWN if inputs is None else "", _selection_note(facts)]
    return Card(
        "loading",
        _headline(operators, lacking),
        _caption(operators, lacking),
        rows,
        note=" ".join(note for note in notes if note),
        shown=len(input_rows) + MOST_ROWS,
        table="operators",
    )


def _lacks_kernel(row: OperatorRow) -> bool:
    return row.kind == KERNEL and row.library is None


def _urgency(row: OperatorRow) -> tuple[bool, bool]:
    """What an app is least likely to have comes first."""
    return row.library is not None, row.library in (PORTABLE, RUNTIME)


def _headline(operators: Sequence[OperatorRow], lacking: Sequence[OperatorRow]) -> str:
    if lacking:
        return counted(len(lacking), "op")
    if all(row.library == RUNTIME for row in operators):
        return "Nothing"
    kinds = Counter(row.kind for row in operators)
    counts = [counted(kinds[kind], kind) for kind in (KERNEL, BACKEND) if kind in kinds]
    return ", ".join(counts)


def _caption(operators: Sequence[OperatorRow], lacking: Sequence[OperatorRow]) -> str:
    names = loading.libraries_to_link(operators)
    names += [row.name for row in operators if row.kind == BACKEND and row.library is None]
    libraries = ", ".join(names)
    if lacking:
        return dotted(f"in {NO_LIBRARY}", f"link {libraries} for the rest" if names else "")
    return f"to link: {libraries}" if names else "to link, beyond the runtime itself"


def _operator_row(row: OperatorRow) -> Row:
    name = Cell(row.name, row.step, row.nodes[0])
    dtypes = "dtypes unknown" if row.dtypes is None else ", ".join(row.dtypes)
    calls = counted(len(row.nodes), "call")
    lines = some(row.sources) if _lacks_kernel(row) else ""
    words = dotted(row.library or NO_LIBRARY, dtypes, calls, lines)
    return Row((name, Cell(words)), hot=_lacks_kernel(row))


def _input_rows(inputs: Sequence[InputRow]) -> list[Row]:
    """Among many, those that are alike share a row, as the caches of an LLM do."""
    groups = grouped(inputs, demand) if len(inputs) > MOST_ROWS else [[row] for row in inputs]
    rows = []
    for first, *others in groups:
        name = f"input {first.position}"
        if (node := first.path.rpartition("/")[2]) != f"input_{first.position}":
            name += f", {node}"
        if others:
            name += f", and {len(others)} more"
        rows.append(Row((Cell(name, first.step, first.path), Cell(demand(first)))))
    return rows


def demand(row: InputRow) -> str:
    """`f32[1,≤16] · contiguous`, or `int · always 3`."""
    if row.shape is None or row.dim_order is None:
        return dotted(row.dtype, row.value and f"always {row.value}")
    bounded = row.dynamic_dims or ()
    sizes = (f"≤{size}" if dim in bounded else str(size) for dim, size in enumerate(row.shape))
    tensor = f"{row.dtype}[{','.join(sizes)}]"
    if row.dynamic_dims is None:
        tensor = f"at most {tensor}"
    return dotted(tensor, _layout(row.dim_order))


def _layout(dim_order: list[int]) -> str:
    if dim_order == sorted(dim_order):
        return "contiguous"
    if dim_order in ([0, 2, 3, 1], [0, 2, 3, 4, 1]):
        return "channels-last"
    return f"dim order {','.join(map(str, dim_order))}"


def _selection_note(facts: MethodFacts) -> str:
    """One build loads all the methods of a file."""
    selection = loading.selection(facts.owner.result.operators)
    if not selection:
        return ""
    build = "A selective build for all methods" if facts.owner.prefix else "A selective build"
    return f'{build} takes {SELECTION_OPTION}="{selection}"'
