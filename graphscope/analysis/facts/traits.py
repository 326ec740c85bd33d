"""What a step is for: as recorded, or else inferred from its name."""

from graphscope.backends import BACKENDS
from graphscope.model import Recording, Step
from graphscope.model import traits as words
from graphscope.model.traits import QUANTIZES_IO

_BY_NAME = {
    **dict.fromkeys(("export", "export_for_training"), (words.TRACES, words.EXPORTS)),
    "draft_export": (words.TRACES, words.EXPORTS),
    "run_decompositions": (words.TRACES,),
    "module": (words.UNLIFTS,),
    "replace_pattern": (words.REWRITES_PATTERNS,),
    "replace_pattern_with_filters": (words.REWRITES_PATTERNS,),
    **dict.fromkeys(("prepare_pt2e", "prepare_qat_pt2e"), (words.NARROWS_TYPES,)),
    **dict.fromkeys(("quantize_input", "quantize_output"), (QUANTIZES_IO,)),
    "tag_mutated_buffer": (words.KEEPS_STATE,),
    **{path.rpartition(".")[2]: own for b in BACKENDS for path, own in b.pass_traits.items()},
}


def traits(recording: Recording, step: Step) -> tuple[str, ...]:
    return step.traits if recording.programs else _BY_NAME.get(step.name, ())
