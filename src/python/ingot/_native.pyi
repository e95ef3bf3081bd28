from collections.abc import Mapping, Sequence

type_names: list[str]

class Error(Exception): ...

class Argument:
    dtype: str
    shape: list[int]
    address: int
    device: tuple[int, int]
    def to_capsule(self) -> object: ...
    def to_host(self) -> Argument: ...

def view_address(
    dtype: str, shape: Sequence[int], strides: Sequence[int], address: int, device_type: int, index: int, /
) -> Argument: ...
def view_buffer(array: object, dtype: str, /) -> Argument: ...
def from_capsule(capsule: object, /) -> Argument: ...
def allocate(dtype: str, shape: Sequence[int], device_type: int, index: int, /) -> Argument: ...

class KernelInfo:
    name: str
    family: str
    ops: list[str]
    nodes: list[str]

class KernelTiming:
    seconds: float
    bytes: int
    flops: int

class Executable:
    target: str
    inputs: list[tuple[str, str, list[int | str]]]
    outputs: list[tuple[str, str, list[int | str]]]
    kernels: list[KernelInfo]
    metadata: dict[str, str]
    def output_shapes(self, inputs: Mapping[str, Argument], /) -> list[list[int]]: ...

class Session:
    def __init__(self, owner: Executable, device: int, /) -> None: ...
    def run(self, inputs: Mapping[str, Argument], outputs: Sequence[Argument], stream: int, wait: bool, /) -> None: ...
    def synchronize(self) -> None: ...
    def profile(self, inputs: Mapping[str, Argument], iterations: int, /) -> list[KernelTiming]: ...

class Program:
    def compile(self, target: str, precision: str, /) -> Executable: ...
    def text(self) -> str: ...

def parse_onnx(
    source: bytes,
    is_path: bool,
    input_dims: Mapping[str, Sequence[int]],
    dim_params: Mapping[str, tuple[int, int]],
    outputs: Sequence[str],
    /,
) -> Program: ...
def parse_text(text: str, dim_params: Mapping[str, tuple[int, int]], /) -> Program: ...
def resolve_target(name: str, /) -> str: ...
