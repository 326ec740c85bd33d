"""The most that a file may hold, so that no file can exhaust time, memory or the stack."""

from dataclasses import dataclass

from graphscope.formats.errors import BadFileError


@dataclass(frozen=True, slots=True)
class Limit:
    most: int
    unit: str

    def check(self, amount: int) -> None:
        if amount > self.most:
            raise BadFileError(f"it is past the limit of {self.most:,} {self.unit}")


UNPACKED = Limit(250_000_000, "bytes of unpacked JSON")
DIRECTORY = Limit(8_000_000, "bytes in the zip's list of entries")
JSON_VALUES = Limit(50_000_000, "JSON values")
JSON_CONTAINERS = Limit(6_000_000, "JSON arrays and objects")
JSON_NESTING = Limit(200, "levels of nesting in JSON")
NESTING = Limit(100, "levels of nesting in steps, subgraphs or values")
STEPS = Limit(200_000, "steps")
NODES = Limit(2_000_000, "distinct nodes")
GRAPH_NODES = Limit(500_000, "nodes in one graph with its subgraphs")
VALUE_SIZE = Limit(16_000_000, "characters in one value when written out")
ARGUMENTS_SIZE = Limit(300_000_000, "characters in all nodes' arguments when written out")
FLATBUFFER = Limit(2**31, "bytes in a flatbuffer")
PTE_METHODS = Limit(10_000, "methods")
PTE_VALUES = Limit(2_000_000, "values in its methods")
PTE_INSTRUCTIONS = Limit(200_000, "instructions")
PTE_ARGUMENTS = Limit(10_000_000, "items in all instructions' arguments")
PTE_PARTS = Limit(500_000, "segments, constants or named data")
PTE_LOOPS = Limit(20_000_000, "pairs of a loop and a value in one method")
PTE_ARENAS = Limit(64, "arenas in one method")
PTE_RANK = Limit(64, "dimensions in one tensor")
PTE_NAME = Limit(1_000, "characters in the name of a method, an operator or a backend")
ETDUMP_EVENTS = Limit(2_000_000, "events")
