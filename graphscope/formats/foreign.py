"""Says what a file that cannot be opened is, and what to do instead."""

import re
from pathlib import Path

from graphscope.formats.errors import quoted

_OPENS = "graphscope opens .gscope, .pte, .pt2 and ETRecord files"
_EXPORT = "export the model with torch.export.export and save it with torch.export.save"
_PICKLED = f"a state dict or model pickled by torch.save, which holds no exported graph; {_EXPORT}"

_BY_FIRST_BYTES = (
    (rb"\Z", "empty; the program that wrote it may have been stopped"),
    (
        rb"....ED\d\d|........ED\d\d",
        "an ETDump, which holds timings and no graph; give it as the etdump of its .pte or trace",
    ),
    (rb"....FT\d\d", "an ExecuTorch data file (.ptd), which holds weights alone; open its .pte"),
    (
        rb"....BP\d\d",
        "a bundled program (.bpte); open the .pte that it was made from",
    ),
    (rb"....\0\0\0\0\{", f"a safetensors file, which holds weights and no graph; {_EXPORT}"),
    (rb"\x80[\x02-\x05].{0,9}\x8a\x0al\xfc\x9cF", _PICKLED),
    (rb"\x80[\x02-\x05]", f"a pickle, and graphscope never unpickles; for a model, {_EXPORT}"),
    (rb"version https://git-lfs", "a Git LFS pointer; fetch the file with `git lfs pull`"),
    (rb"\xff\xfe|\xfe\xff", "text in UTF-16, by its BOM; if it is a journal, convert it to UTF-8"),
    (rb"\x1f\x8b", "compressed with gzip; unpack it first"),
    (rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html)", "an HTML page; open it in a browser"),
    (rb"(?i)\s*(<\?xml[^>]*>\s*)?<svg", "an SVG picture; open it in a browser"),
    (rb"(\xef\xbb\xbf)?\s*\{\s*\"", f"bare JSON, not a zip; {_OPENS}"),
)

_BY_MEMBER = (
    (r"constants\.pkl", f"a TorchScript archive, which holds no FX graph; {_EXPORT}"),
    (r"data\.pkl", _PICKLED),
    (r"(recording|nodes)\.json", "a trace that has lost its graphscope.json; zip all of its files"),
)


def describe_file(head: bytes) -> str:
    """For a file that is no zip, from its first bytes."""
    for pattern, description in _BY_FIRST_BYTES:
        if re.match(pattern, head, re.DOTALL):
            return f"it is {description}"
    return f"it is not a zip file; {_OPENS}"


def describe_archive(names: list[str]) -> str:
    """For a zip of no known format, from the names of its files."""
    bases = [name.rpartition("/")[2] for name in names]
    for pattern, description in _BY_MEMBER:
        if any(re.fullmatch(pattern, base) for base in bases):
            return f"it is {description}"
    for name in names:
        if name.lower().endswith((".gscope", ".pt2", ".etrecord", "etrecord.bin")):
            return f"it is a zip around {quoted(name)}; unzip it and open that file"
    return f"it is a zip with no trace or exported program in it; {_OPENS}"


def describe_folder(path: Path) -> str:
    markers = ("graphscope.json", "archive_format", "ETRECORD_V0")
    if any((path / marker).exists() for marker in markers):
        return "it is the folder of an unzipped file; zip the folder and open the zip"
    return f"it is a folder; {_OPENS}"
