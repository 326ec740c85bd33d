"""Copies an ExportedProgram, so that a lowering can edit it and the user's stays whole."""

from torch.export import ExportedProgram

from graphscope.experiments.copier import Copier


def program_copy(program: ExportedProgram) -> ExportedProgram:
    return Copier().copy(program)
