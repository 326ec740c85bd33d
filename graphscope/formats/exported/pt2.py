"""Reads the programs in a `.pt2` file, as one step."""

from collections import defaultdict
from itertools import count

from graphscope.formats.archive import Archive
from graphscope.formats.codecs import STRING, as_object, member
from graphscope.formats.errors import BadFileError, quoted, reading, refuse_newer
from graphscope.formats.exported.program import ProgramReader
from graphscope.formats.exported.stages import stage
from graphscope.model import FrozenDict, Graph, Recording

MARKER = "archive_format"
FLAT_PROGRAM = "serialized_exported_program.json"

_NEWEST_ARCHIVE = 0
# Below zero, so that none is taken for the storage of a live tensor.
_storages = count(-1, -1)


def read(archive: Archive, folder: str) -> Recording:
    """The archive that `torch.export.save` and `package_pt2` write."""
    if f"{folder}archive_version" in archive:
        version = archive.head(f"{folder}archive_version", 16).strip()
        refuse_newer(".pt2 archive", int(version) if version.isdigit() else 0, _NEWEST_ARCHIVE)
    prefix = f"{folder}models/"
    files = [name for name in archive.names if name.startswith(prefix) and name.endswith(".json")]
    if not files:
        raise BadFileError(
            "it is a .pt2 archive with no exported program in it: it holds compiled code alone, "
            "or torch.export.save failed while writing it"
        )
    archive.check_size(files)
    reader = ProgramReader(archive)
    models = {}
    for file in sorted(files):
        model = file.removeprefix(prefix).removesuffix(".json")
        models[model] = reader.read(file, _storages_of(archive, folder, model))
    if list(models) == ["model"]:  # The name under which `torch.export.save` puts its program.
        models = {"forward": models["model"]}
    return _recording(reader, models)


def read_flat(archive: Archive, folder: str) -> Recording:
    """The archive that ExecuTorch's own `save` writes."""
    reader = ProgramReader(archive)
    return _recording(reader, {"forward": reader.read(folder + FLAT_PROGRAM)})


def _recording(reader: ProgramReader, methods: dict[str, Graph]) -> Recording:
    versions = {"torch": reader.torch_version} if reader.torch_version else {}
    return Recording((stage(0, "exported_program", {}, methods),), versions=FrozenDict(versions))


def _storages_of(archive: Archive, folder: str, model: str) -> dict[str, int]:
    """Tensors that share memory are saved in one file."""
    numbers: dict[tuple[str, str], int] = defaultdict(lambda: next(_storages))
    storages = {}
    for kind in ("weights", "constants"):
        name = f"{folder}data/{kind}/{model}_{kind}_config.json"
        if name in archive:
            with reading(quoted(name)):
                for tensor, entry in member(archive.json(name), "config", as_object).items():
                    storages[tensor] = numbers[kind, member(entry, "path_name", STRING.read)]
    return storages
