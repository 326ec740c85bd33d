"""A script has every name that the lowering needs, and exits with 1 only on the fault."""

import contextlib
import dataclasses
import enum
import functools
import linecache
import operator
import os
import threading

import pytest
import torch

import graphscope as gs
from tests.experiments.programs import aten, ending_of, refuse, relu_program, run_in_new_process

HOSTILE = "x'\"\n__import__('os').abort() #\x1b[2J"
SHOWN = "ValueError: no relu, please"


def ending_of_script(lower, tmp_path):
    gs.shrink(relu_program(), lower).save(tmp_path / "repro.py")
    return ending_of(tmp_path / "repro.py")


# Each of these has returned before `shrink` is called, so that its local variables are gone.


def default_of_a_loop_variable():
    lowerings = []
    for word in ("relu", "tanh"):
        lowerings.append(lambda program, word=word: refuse(program, word))
    return lowerings[0]


def keyword_default():
    word = "relu"

    def lower(program, *, word=word, op=aten.relu.default):
        refuse(program, word)

    return lower


def name_reused_in_inner_scopes():
    word = "relu"

    def lower(program):
        def inner(word):
            return [word.lower() for word in (word,)]

        refuse(program, inner(word)[0])

    return lower


def annotations():
    from torch.export import ExportedProgram as Program

    def lower(program: Program, *others: Program) -> Program:
        refuse(program, "relu")

    return lower


def own_decorator():
    def with_word(word):
        def decorate(function):
            @functools.wraps(function)
            def wrapper(program):
                return function(program, word)

            return wrapper

        return decorate

    @with_word("relu")
    def lower(program, word):
        refuse(program, word)

    return lower


def library_decorators():
    @functools.lru_cache(maxsize=2)
    def word():
        return "relu"

    @contextlib.contextmanager
    def refusing(program):
        yield
        refuse(program, word())

    @torch.no_grad()
    def lower(program):
        with refusing(program):
            assert not torch.is_grad_enabled()

    return lower


def class_body():
    prefix, suffix = "re", "lu"

    class Base:
        def __call__(self, program):
            refuse(program, self.word)

    class Lowering(Base):
        start = prefix

        @property
        def word(self):
            return self.start + self.end()

        @staticmethod
        def end(suffix=suffix):
            return suffix

        def __call__(self, program):
            super().__call__(program)

    return Lowering()


def classes_without_methods():
    class Choice(enum.Enum):
        RELU = "relu"

    @dataclasses.dataclass
    class Settings:
        choices: list[Choice] = dataclasses.field(default_factory=lambda: [Choice.RELU])

    settings = Settings()
    return lambda program: refuse(program, settings.choices[0].value)


def class_made_by_a_call():
    return type("Lowering", (), {"__call__": lambda self, program: refuse(program, "relu")})()


def nonlocal_counter():
    calls = 0

    def lower(program):
        nonlocal calls
        calls += 1
        refuse(program, "relu")

    return lower


def two_things_of_one_name():
    def adding(letters, lower):
        return lambda program, word="": lower(program, word + letters)

    return adding("re", adding("lu", refuse))


def names_of_the_script():
    program, cut, error, sys, input = "relu"[0], "e", "l", "u", ""
    return lambda given: refuse(given, program + cut + error + sys + input)


def module_without_a_dot():
    return lambda program: refuse(program, "relu" if operator else "")


def lambdas_on_one_line():
    words = [lambda: "tanh", lambda: "relu", lambda: "sin"]
    return lambda program: refuse(program, words[1]())


def functions_that_call_each_other():
    def down(program, depth):
        return refuse(program, "relu") if depth == 0 else steps["up"](program, depth - 1)

    steps = {"up": functools.partial(down)}
    return lambda program: steps["up"](program, 2)


@pytest.mark.slow
@pytest.mark.parametrize(
    "make",
    [
        default_of_a_loop_variable,
        keyword_default,
        name_reused_in_inner_scopes,
        annotations,
        own_decorator,
        library_decorators,
        class_body,
        classes_without_methods,
        class_made_by_a_call,
        nonlocal_counter,
        two_things_of_one_name,
        names_of_the_script,
        module_without_a_dot,
        lambdas_on_one_line,
        functions_that_call_each_other,
    ],
)
def test_the_script_has_every_name_that_the_lowering_needs(make, tmp_path):
    assert ending_of_script(make(), tmp_path) == SHOWN


def test_a_class_may_have_a_local_decorator_while_its_function_runs(tmp_path):
    def with_word(cls):
        cls.word = "relu"
        return cls

    @with_word
    class Settings:
        pass

    assert ending_of_script(lambda program: refuse(program, Settings.word), tmp_path) == SHOWN


@pytest.mark.slow
def test_executorch_is_imported_and_not_copied_and_its_objects_are_made_again(tmp_path):
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import to_edge_transform_and_lower
    from executorch.exir.dialects._ops import ops

    partitioners = [XnnpackPartitioner()]

    def lower(program, unwanted=ops.edge.aten.relu.default):
        to_edge_transform_and_lower(program, partitioner=partitioners)
        refuse(program, unwanted.__name__.split(".")[1])

    assert ending_of_script(lower, tmp_path) == SHOWN
    script = (tmp_path / "repro.py").read_text()
    assert "from executorch.exir import to_edge_transform_and_lower\n" in script
    assert "# Its weights and inputs are random.\n" in script


CELLS = [
    "from __future__ import annotations\nimport torch\nclass Refused(Exception):\n    pass\n",
    """
from __future__ import annotations
class Settings:
    word = word.lower()
@torch.no_grad()
def lower(program: Missing, word=word):
    def names(graph: AlsoMissing):
        return [node.name for node in graph.nodes]
    if word in names(program.graph):
        raise Refused(Settings.word)
word = "changed"
""",
]


def test_a_lowering_from_the_cells_of_a_notebook_is_copied(tmp_path, monkeypatch):
    variables = {"__name__": "__main__", "word": "relu"}
    for number, cell in enumerate(CELLS):
        name = f"<cell {number}>"
        monkeypatch.setitem(linecache.cache, name, (len(cell), None, cell.splitlines(True), name))
        exec(compile(cell, name, "exec"), variables)
    assert ending_of_script(variables["lower"], tmp_path) == "Refused: relu"
    assert "@torch.no_grad()\n" in (tmp_path / "repro.py").read_text()


def test_what_cannot_be_written_is_named_by_save_and_does_not_stop_the_search(tmp_path):
    lock = threading.Lock()
    repro = gs.shrink(relu_program(), lambda program: lock and refuse(program, "relu"))
    assert repro.stopped == "smallest found"
    with pytest.raises(gs.GraphscopeError, match="lock, which the lowering uses, cannot be saved"):
        repro.save(tmp_path / "repro.py")
    assert list(tmp_path.iterdir()) == []


def raising(program):
    refuse(program, "relu")


def changing_values(program):
    with gs.step("swap", program):
        for node in program.graph.find_nodes(op="call_function", target=aten.relu.default):
            node.target = aten.neg.default


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:graphscope. the trace has no steps")
@pytest.mark.parametrize("faulty", [raising, changing_values])
@pytest.mark.parametrize(("mood", "code"), [("mended", 0), ("raises", 2), ("exits", 2)])
def test_only_the_fault_reads_as_the_fault(faulty, mood, code, tmp_path, monkeypatch):
    def lower(program):
        mood = os.environ.get("MOOD")
        if mood == "raises":
            raise ValueError("something else")
        if mood == "exits":
            raise SystemExit(1)
        if mood is None:
            faulty(program)

    assert ending_of_script(lower, tmp_path) not in (0, 2)
    monkeypatch.setenv("MOOD", mood)
    assert ending_of(tmp_path / "repro.py") == code


@pytest.mark.slow
def test_a_module_of_the_user_is_found_again_and_text_stays_text(tmp_path, monkeypatch):
    folder = tmp_path / "my 'passes'"
    folder.mkdir()
    (folder / "my_refusal.py").write_text("def fail(text):\n    raise ValueError(text)\n")
    monkeypatch.syspath_prepend(folder)
    text = HOSTILE

    def lower(program):
        import my_refusal

        my_refusal.fail(text)

    path = tmp_path / "repro.py"
    gs.shrink(relu_program(), lower).save(path)
    assert path.read_text().replace("\n", "").isprintable()
    run = run_in_new_process(path)
    assert run.returncode == 1 and run.stderr.endswith(f"ValueError: {HOSTILE}\n")

    (folder / "my_refusal.py").unlink()
    run = run_in_new_process(path)
    assert run.returncode == 2 and "No module named 'my_refusal'" in run.stderr
