"""misuse.py LIBRARY: makes each call below, and prints those whose status is not the one that NVIDIA's gives."""

import sys
from ctypes import byref, c_char_p, c_float, c_int, c_int64, c_short, c_size_t, c_void_p

import torch
from lt_client import (
    BATCH_STRIDE,
    BATCHES,
    BIAS_STRIDE,
    DEVICE,
    GELU,
    RELU,
    Case,
    Library,
    Program,
    RefusedError,
    opaque,
)

OK, INVALID, INTERNAL, UNSUPPORTED = 0, 3, 7, 10
A_SCALE_MODE, A_SCALE = 10, 15


def name_of(library, status):
    library.file.cusparseLtGetErrorName.restype = c_char_p
    return library.file.cusparseLtGetErrorName(status).decode()


def is_ours(library):
    """NVIDIA's is spared the calls that could crash it, and one that it answers with a wrong result."""
    return name_of(library, 0x5133) == "sievemm"


def scaled(library, mode):
    program = Program(Case("e4m3", "f16"))
    product = program.describe(library)
    library.set("MatmulDescSetAttribute", product, A_SCALE_MODE, c_int(mode))
    library.set("MatmulDescSetAttribute", product, A_SCALE, c_void_p(program.a.memory.data_ptr()))
    return product


def descriptors(library):
    def dense(rows=64, columns=64, ld=64, alignment=16, dtype=2, order=2):
        return lambda: library.DenseDescriptorInit(
            opaque(), *map(c_int64, (rows, columns, ld)), alignment, dtype, order
        )

    def structured(rows=64, dtype=2, sparsity=0):
        return lambda: library.StructuredDescriptorInit(opaque(), *map(c_int64, (rows, 64, 64)), 16, dtype, 2, sparsity)

    def attribute(which, value):
        return lambda: library.set("MatDescSetAttribute", Program(Case()).a.describe(library, True), which, value)

    return {
        "8 dense rows": (OK, dense(rows=8)),
        "4 dense rows": (UNSUPPORTED, dense(rows=4)),
        "no rows": (INVALID, dense(rows=0)),
        "a short ld": (INVALID, dense(ld=32)),
        "an odd ld": (UNSUPPORTED, dense(ld=68)),
        "an alignment of 8": (UNSUPPORTED, dense(alignment=8)),
        "f64": (INVALID, dense(dtype=1)),
        "no order": (INVALID, dense(order=7)),
        "8 structured rows": (UNSUPPORTED, structured(rows=8)),
        "8 structured rows of f32": (OK, structured(rows=8, dtype=0)),
        "48 structured rows of s8": (UNSUPPORTED, structured(rows=48, dtype=3)),
        "another sparsity": (INVALID, structured(sparsity=1)),
        "no batches": (INVALID, attribute(BATCHES, c_int(0))),
        "batches in 64 bits": (INVALID, attribute(BATCHES, c_int64(2))),
        "overlapping batches": (INVALID, attribute(BATCH_STRIDE, c_int64(16))),
        "no such attribute of a matrix": (INVALID, attribute(2, c_int(1))),
    }


def products(library):
    def matrix(name, structured=False, **changes):
        return getattr(Program(Case(**changes)), name).describe(library, structured)

    def product(**changes):
        usual = {
            "op_a": 0,
            "op_b": 1,
            "a": matrix("a", True),
            "b": matrix("b"),
            "c": matrix("c"),
            "d": matrix("d"),
            "sums": 2,
        }
        return lambda: library.MatmulDescriptorInit(opaque(), *(usual | changes).values())

    def attribute(which, value):
        return lambda: library.set("MatmulDescSetAttribute", Program(Case()).describe(library), which, value)

    destroyed = matrix("a", True)
    library.without_handle("MatDescriptorDestroy", destroyed)
    return {
        "the usual product": (OK, product()),
        "no operation": (INVALID, product(op_a=5)),
        "sizes that disagree": (INVALID, product(op_b=0)),
        "no compute type": (INVALID, product(sums=9)),
        "f16 summed in s32": (UNSUPPORTED, product(sums=0)),
        "two structured factors": (INVALID, product(b=matrix("b", True))),
        "no structured factor": (INVALID, product(a=matrix("a"))),
        "a structured C": (INVALID, product(c=matrix("c", True))),
        "D in another order than C": (UNSUPPORTED, product(d=matrix("d", orders=("col",) * 3))),
        "D with another ld than C": (UNSUPPORTED, product(d=matrix("d", padding=32))),
        "D of another size than C": (INVALID, product(d=matrix("d", m=128))),
        "a batch of B alone": (INVALID, product(b=matrix("b", batch=2))),
        "a batch of D alone": (OK, product(d=matrix("d", batch=2))),
        "B of another type": (UNSUPPORTED, product(b=matrix("b", ab="bf16"))),
        "a descriptor that is not set up": (INVALID, product(a=opaque())),
        "a destroyed descriptor": (INVALID, product(a=destroyed)),
        "ReLU in 16 bits": (INVALID, attribute(RELU, c_short(1))),
        "GELU in f16": (INVALID, attribute(GELU, c_int(1))),
        "overlapping biases": (INVALID, attribute(BIAS_STRIDE, c_int64(2))),
        "no such attribute of a product": (INVALID, attribute(20, c_int(1))),
    }


def plans(library):
    program = Program(Case())
    plan = program.plan(library)
    compressed, b, d = program.compress(library, plan), program.b.memory, program.d.memory
    size = byref(c_size_t())

    def algorithm(which, value):
        other = Program(Case())
        other.plan(library)
        return lambda: library.set("MatmulAlgSetAttribute", other.selection, which, c_int(value))

    def matmul(**changes):
        workspace = torch.empty(1 << 20, device=DEVICE)
        usual = {"alpha": byref(c_float(1)), "a": compressed, "b": b, "beta": byref(c_float(0)), "c": d, "d": d}
        return lambda: library.Matmul(
            plan, *(usual | {"workspace": workspace, "streams": None, "count": 0} | changes).values()
        )

    return {
        "no algorithm": (INVALID, lambda: library.MatmulAlgSelectionInit(opaque(), program.product, 3)),
        "config 13": (OK, algorithm(0, 13)),
        "config -1": (INVALID, algorithm(0, -1)),
        "config 1000": (INVALID, algorithm(0, 1000)),
        "setting the count of configs": (INVALID, algorithm(1, 1)),
        "a search of no iterations": (OK, algorithm(2, 0)),
        "k in one part": (OK, algorithm(3, 1)),
        "k in no parts": (INVALID, algorithm(3, 0)),
        "no way to prune": (INVALID, lambda: library.SpMMAPrune(program.product, b, b, 5, None)),
        "the compressed size of a dense matrix": (
            OK,
            lambda: library.SpMMACompressedSize2(program.descriptors[1], size, size),
        ),
        "block scales": (INTERNAL, lambda: library.MatmulAlgSelectionInit(opaque(), scaled(library, 2), 0)),
        "no such property": (INVALID, lambda: library.without_handle("GetProperty", 3, size)),
        "no handle": (INVALID, lambda: library.without_handle("GetVersion", None, size)),
        "a handle that is not set up": (INVALID, lambda: library.without_handle("GetVersion", opaque(), size)),
        "the usual run": (OK, matmul()),
    } | (
        {
            "a plan that is not set up": (INVALID, lambda: library.MatmulGetWorkspace(opaque(), size)),
            "one scale": (UNSUPPORTED, lambda: library.MatmulAlgSelectionInit(opaque(), scaled(library, 1), 0)),
            "-1 streams": (INVALID, matmul(count=-1)),
            "a stream that is missing": (INVALID, matmul(count=1)),
            "a B that is not aligned": (INVALID, matmul(b=c_void_p(b.data_ptr() + 2))),
            "no A": (INVALID, matmul(a=None)),
            "no D": (INVALID, matmul(d=None)),
            "no alpha": (INVALID, matmul(alpha=None)),
        }
        if is_ours(library)
        else {}
    )


def main(path):
    library = Library(path)
    for calls in (descriptors, products, plans):
        for name, (expected, call) in calls(library).items():
            try:
                call()
                status = OK
            except RefusedError as refusal:
                status = refusal.args[1]
            if status != expected:
                print(f"differs: {name} gives {status}, not {expected}", flush=True)
    print("done:", name_of(library, UNSUPPORTED))


if __name__ == "__main__":
    main(sys.argv[1])
