"""The numbers of the fields that are read, from ExecuTorch's `program.fbs` and `flat_tensor.fbs`.

Each class has the name of its table there. A union counts as two fields: its kind and its content.
"""


class Program:
    EXECUTION_PLAN = 1
    CONSTANT_BUFFER = 2
    BACKEND_DELEGATE_DATA = 3
    SEGMENTS = 4
    CONSTANT_SEGMENT = 5
    MUTABLE_DATA_SEGMENTS = 6
    NAMED_DATA = 7


class FlatTensor:
    SEGMENTS = 1
    NAMED_DATA = 2


class DataSegment:
    OFFSET = 0
    SIZE = 1


class NamedData:
    KEY = 0
    SEGMENT_INDEX = 1
    TENSOR_LAYOUT = 2


class TensorLayout:
    SCALAR_TYPE = 0
    SIZES = 1


class SubsegmentOffsets:
    SEGMENT_INDEX = 0
    OFFSETS = 1


class ExecutionPlan:
    NAME = 0
    VALUES = 2
    INPUTS = 3
    OUTPUTS = 4
    CHAINS = 5
    OPERATORS = 6
    DELEGATES = 7
    NON_CONST_BUFFER_SIZES = 8


class Chain:
    INSTRUCTIONS = 2


class Union:
    """An EValue or an Instruction, which holds a union alone."""

    KIND = 0
    CONTENT = 1


class DelegateCall:
    SCRATCH = 2


class DelegateScratch:
    ALLOCATION = 0
    SIZE = 1


class Operator:
    NAME = 0
    OVERLOAD = 1


class Tensor:
    SCALAR_TYPE = 0
    SIZES = 2
    DIM_ORDER = 3
    DATA_BUFFER_IDX = 5
    ALLOCATION_INFO = 6
    SHAPE_DYNAMISM = 8
    EXTRA_TENSOR_INFO = 9


class AllocationDetails:
    MEMORY_ID = 0
    OFFSET_LOW = 1
    OFFSET_HIGH = 2


class ExtraTensorInfo:
    MUTABLE_DATA_SEGMENTS_IDX = 0
    FULLY_QUALIFIED_NAME = 1
    LOCATION = 2


class BackendDelegate:
    ID = 0
    PROCESSED = 1
    COMPILE_SPECS = 2


class BackendDelegateDataReference:
    LOCATION = 0
    INDEX = 1


class CompileSpec:
    KEY = 0
    VALUE = 1
