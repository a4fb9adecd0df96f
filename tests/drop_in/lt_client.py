"""A program for cuSPARSELt's interface, which runs on whichever library it is given. PyTorch holds its memory."""

import ctypes
import os
from ctypes import byref, c_float, c_int, c_int64, c_size_t, c_void_p
from dataclasses import dataclass, replace

import torch

TYPES = {
    "f32": (0, torch.float32),
    "f16": (2, torch.float16),
    "s8": (3, torch.int8),
    "s32": (10, torch.int32),
    "bf16": (14, torch.bfloat16),
    "e4m3": (28, torch.float8_e4m3fn),
    "e5m2": (29, torch.float8_e5m2),
}
ORDERS = {"col": 1, "row": 2}
SUMS = {"s32": 0, "f16": 1, "f32": 2}
BATCHES, BATCH_STRIDE = range(2)
RELU, UPPER_BOUND, THRESHOLD, GELU, GELU_SCALE, ALPHA_VECTOR, BETA_VECTOR, BIAS_STRIDE, BIAS = range(9)
TILE, STRIP = range(2)
DEVICE = os.environ.get("CLIENT_DEVICE", "cuda")  # the mock GPU has the host's memory


class RefusedError(Exception):
    """Its arguments are the function and the status."""


class Library:
    """`library.Init(...)` calls cusparseLtInit with the handle, and raises RefusedError unless that succeeds."""

    def __init__(self, path):
        self.file = ctypes.CDLL(str(path))
        self.handle = opaque()
        self.without_handle("Init", self.handle)

    def without_handle(self, function, *arguments):
        pointed = [c_void_p(a.data_ptr()) if isinstance(a, torch.Tensor) else a for a in arguments]
        if status := getattr(self.file, "cusparseLt" + function)(*pointed):
            raise RefusedError(function, status)

    def __getattr__(self, function):
        return lambda *arguments: self.without_handle(function, self.handle, *arguments)

    def set(self, function, target, attribute, value):
        getattr(self, function)(target, attribute, byref(value), c_size_t(ctypes.sizeof(value)))

    def get(self, function, target, attribute, kind):
        value = kind()
        getattr(self, function)(target, attribute, byref(value), c_size_t(ctypes.sizeof(value)))
        return value.value


STRUCTS = []  # NVIDIA's point at each other, so none is freed


def opaque():
    STRUCTS.append((ctypes.c_longdouble * 32)())  # 512 bytes, aligned to 16
    return STRUCTS[-1]


@dataclass(frozen=True)
class Case:
    ab: str = "f16"
    d: str = ""  # by default `ab`
    c: str = ""  # by default `d`
    sums: str = ""
    sparse: str = "A"
    ops: str = "NT"
    orders: tuple = ("row", "row", "row")  # of A, B and D
    m: int = 96
    n: int = 64
    k: int = 160
    padding: int = 0  # behind each line, and each matrix of a batch
    batch: int = 1
    shared: str = ""  # the operands whose batch stride is 0
    alpha: float | str = 1  # or "vector"
    beta: float | str = 0
    in_place: bool = False  # C is D
    bias: str = ""  # "shared" or "each"
    relu: tuple = ()  # threshold, upper bound
    gelu: float = 0  # its scale

    def completed(self):
        d = self.d or self.ab
        return replace(self, d=d, c=self.c or d, sums=self.sums or ("s32" if self.ab == "s8" else "f32"))

    def bias_type(self):
        return "f32" if self.c in {"s8", "s32"} else self.c


class Operand:
    """Values [batch, rows, columns] as they lie in memory. Every gap holds 3."""

    def __init__(self, case, name, values, dtype, order):
        self.dtype, self.order, self.batch = dtype, order, case.batch
        _, self.rows, self.columns = values.shape
        lines, length = (self.rows, self.columns) if order == "row" else (self.columns, self.rows)
        self.leading = length + case.padding
        self.stride = 0 if name in case.shared else lines * self.leading + case.padding
        memory = torch.full((case.batch * (lines * self.leading + case.padding),), 3.0)
        self.view_of(memory)[:] = values
        self.memory = memory.to(DEVICE, TYPES[dtype][1])

    def view_of(self, memory):
        steps = (self.leading, 1) if self.order == "row" else (1, self.leading)
        return memory.as_strided((self.batch if self.stride else 1, self.rows, self.columns), (self.stride, *steps))

    def describe(self, library, structured):
        descriptor = opaque()
        facts = (*map(c_int64, (self.rows, self.columns, self.leading)), 16, TYPES[self.dtype][0], ORDERS[self.order])
        if structured:
            library.StructuredDescriptorInit(descriptor, *facts, 0)
        else:
            library.DenseDescriptorInit(descriptor, *facts)
        if self.batch > 1:
            library.set("MatDescSetAttribute", descriptor, BATCHES, c_int(self.batch))
            library.set("MatDescSetAttribute", descriptor, BATCH_STRIDE, c_int64(self.stride))
        return descriptor


class Program:
    """One case, in integers so small that every sum is exact."""

    def __init__(self, case):
        self.case = case = case.completed()
        random = torch.Generator().manual_seed(1)

        def draw(name, *shape):
            return torch.randint(-2, 3, (1 if name in case.shared else case.batch, *shape), generator=random).float()

        group = 2 if case.ab == "f32" else 4
        factors = {"A": draw("A", case.m, case.k), "B": draw("B", case.n, case.k)}
        groups = factors[case.sparse].unflatten(2, (-1, group))
        groups *= torch.rand(groups.shape, generator=random).argsort() < group // 2
        self.sums = factors["A"].double() @ factors["B"].double().mT
        self.c_values = draw("C", case.m, case.n)
        a, b = factors["A"], factors["B"].mT
        self.a = Operand(case, "A", a.mT if case.ops[0] == "T" else a, case.ab, case.orders[0])
        self.b = Operand(case, "B", b.mT if case.ops[1] == "T" else b, case.ab, case.orders[1])
        self.c = Operand(case, "C", self.c_values, case.c, case.orders[2])
        self.d = self.c if case.in_place else Operand(case, "D", draw("D", case.m, case.n), case.d, case.orders[2])
        self.w, length = (self.a, case.m) if case.sparse == "A" else (self.b, case.n)
        self.alphas, self.betas = (draw("-", length)[:1] / 2 for _ in range(2))
        self.biases = draw("-", length + case.padding)
        self.vectors = self.alphas.to(DEVICE), self.betas.to(DEVICE), self.biases.to(DEVICE, TYPES[case.bias_type()][1])

    def describe(self, library):
        case, product = self.case, opaque()
        self.descriptors = [self.a.describe(library, case.sparse == "A"), self.b.describe(library, case.sparse == "B")]
        self.descriptors += [self.c.describe(library, False), self.d.describe(library, False)]
        library.MatmulDescriptorInit(product, *("NT".index(op) for op in case.ops), *self.descriptors, SUMS[case.sums])
        attributes = {}
        if case.alpha == "vector":
            attributes[ALPHA_VECTOR] = c_int(1)
        if case.beta == "vector":
            attributes[BETA_VECTOR] = c_int(1)
        if case.bias:
            attributes[BIAS] = c_void_p(self.vectors[2].data_ptr())
        if case.bias == "each":
            attributes[BIAS_STRIDE] = c_int64(self.biases.shape[1])
        if case.relu:
            attributes |= {RELU: c_int(1), THRESHOLD: c_float(case.relu[0]), UPPER_BOUND: c_float(case.relu[1])}
        if case.gelu:
            attributes |= {GELU: c_int(1), GELU_SCALE: c_float(case.gelu)}
        for attribute, value in attributes.items():
            library.set("MatmulDescSetAttribute", product, attribute, value)
        return product

    def plan(self, library):
        self.product, self.selection, plan = self.describe(library), opaque(), opaque()
        library.MatmulAlgSelectionInit(self.selection, self.product, 0)
        library.MatmulPlanInit(plan, self.product, self.selection)
        return plan

    def compress(self, library, plan, stream=None):
        sizes = c_size_t(), c_size_t()
        library.SpMMACompressedSize(plan, *map(byref, sizes))
        compressed, scratch = (torch.empty(size.value, dtype=torch.uint8, device=DEVICE) for size in sizes)
        library.SpMMACompress(plan, self.w.memory, compressed, scratch, stream)
        return compressed

    def multiply(self, library, plan, compressed, stream=None, function="Matmul"):
        case, size = self.case, c_size_t()
        library.MatmulGetWorkspace(plan, byref(size))
        workspace = torch.empty(size.value, dtype=torch.uint8, device=DEVICE)
        alpha, beta = (
            vector if given == "vector" else byref(c_float(given))
            for given, vector in zip((case.alpha, case.beta), self.vectors, strict=False)
        )
        factors = (compressed, self.b.memory) if case.sparse == "A" else (self.a.memory, compressed)
        streams = (byref(stream), 1) if stream else (None, 0)
        getattr(library, function)(plan, alpha, *factors, beta, self.c.memory, self.d.memory, workspace, *streams)

    def run(self, library, function="Matmul"):
        """All of D's memory, gaps too."""
        plan = self.plan(library)
        self.multiply(library, plan, self.compress(library, plan), function=function)
        result = self.d.memory.cpu().double()
        library.without_handle("MatmulPlanDestroy", plan)
        return result

    def expected(self):
        """What run() gives by the formula. Call it first."""
        case = self.case

        def spread(vectors):
            """They have a value for each line of the sparse factor."""
            return vectors[:, : case.m, None] if case.sparse == "A" else vectors[:, None, : case.n]

        alpha, beta = (
            spread(vector) if given == "vector" else given
            for given, vector in ((case.alpha, self.alphas), (case.beta, self.betas))
        )
        if case.alpha == "vector" and case.beta != "vector":
            beta = 0
        values = alpha * self.sums + beta * self.c_values
        if case.bias:
            values = values + spread(self.biases if case.bias == "each" else self.biases[:1])
        if case.relu and not case.gelu:
            values = values.clamp(max=case.relu[1]).where(values > case.relu[0], 0)
        if case.gelu:
            values = case.gelu * torch.nn.functional.gelu(values, approximate="tanh")
        if case.d in {"s8", "s32"}:
            limits = torch.iinfo(TYPES[case.d][1])
            values = values.round().clamp(limits.min, limits.max)
        memory = self.d.memory.cpu().double()
        self.d.view_of(memory)[:] = values.float().to(TYPES[case.d][1]).double()
        return memory
