"""One program on both libraries, over types, orders and terms. Each result is also checked against the formula."""

import itertools
from ctypes import byref, c_float, c_int, c_int64, c_size_t, c_void_p

import pytest
import torch
from lt_client import (
    BATCHES,
    BIAS,
    BIAS_STRIDE,
    GELU_SCALE,
    RELU,
    STRIP,
    SUMS,
    THRESHOLD,
    TILE,
    TYPES,
    UPPER_BOUND,
    Case,
    Library,
    Program,
    RefusedError,
    opaque,
)

PRODUCTS = [
    *({"ab": ab} for ab in ("f16", "bf16", "f32", "s8")),
    *({"ab": "s8", "d": d} for d in ("s32", "f16", "bf16")),
    *({"ab": "e4m3", "d": d} for d in ("f16", "bf16", "f32")),
    {"ab": "e4m3", "c": "f16"},
    {"ab": "e5m2", "c": "bf16"},
]
TERMS = [
    {"alpha": 0.5, "beta": 1.5},
    {"beta": 1, "in_place": True},
    {"alpha": "vector"},
    {"alpha": "vector", "beta": 2},
    {"alpha": "vector", "beta": "vector"},
    {"bias": "shared"},
    {"relu": (0, 1e30)},
    {"relu": (3, 9)},
    {"relu": (-3, 9)},
    {"gelu": 2, "alpha": 0.25},
    {"gelu": 1, "relu": (0, 5)},
    {"batch": 3, "bias": "each", "beta": 1},
    {"batch": 3, "bias": "shared", "padding": 32},
    {"batch": 3, "alpha": "vector"},
    {"batch": 3, "shared": "A", "bias": "each"},
    {"batch": 3, "shared": "B"},
]


@pytest.fixture(scope="module")
def library(gpu, ours):
    return Library(ours)


@pytest.fixture(scope="module")
def libraries(library, nvidia):
    return library, Library(nvidia)


def outcome(library, case, function):
    """The refusal, or whether D is right."""
    program = Program(case)
    expected = program.expected()
    try:
        result = program.run(library, function)
    except RefusedError as refusal:
        return refusal.args
    # GELU is the only term that is not exact, and it may tip the rounding.
    slack = {"atol": 1 if program.case.d == "s8" else 1e-3, "rtol": 0.25 if program.case.d[0] == "e" else 0.01}
    return torch.allclose(result, expected, **slack) if case.gelu else torch.equal(result, expected)


def may_hang(case):
    """NVIDIA's 0.8 never returned from such a product, so there the formula alone judges."""
    return case.ab == "f32" and (case.ops, case.orders[:2]) != ("NT", ("row", "row"))


def assert_alike(libraries, cases, function="Matmul"):
    ours, nvidia = libraries
    outcomes = {
        case: [outcome(library, case, function) for library in (ours, ours if may_hang(case) else nvidia)]
        for case in cases
    }
    assert {case: both for case, both in outcomes.items() if both[0] != both[1] or both[0] is False} == {}
    assert [True, True] in outcomes.values()


def test_every_combination_of_types(libraries):
    assert_alike(libraries, (Case(ab, d, c, sums, beta=1) for ab, d, c, sums in itertools.product(*[TYPES] * 3, SUMS)))


@pytest.mark.parametrize("types", [PRODUCTS[i] for i in (0, 2, 3, 8)], ids=str)
def test_either_factor_sparse_in_every_order(libraries, types):
    grid = itertools.product("AB", ("NN", "NT", "TN", "TT"), itertools.product(("row", "col"), repeat=3))
    assert_alike(libraries, (Case(**types, sparse=s, ops=ops, orders=orders, padding=32) for s, ops, orders in grid))


@pytest.mark.parametrize("types", PRODUCTS, ids=str)
def test_every_term(libraries, types):
    grid = itertools.product("AB", ("row", "col"), TERMS)
    cases = (Case(**types, **terms, sparse=sparse, orders=("row", "row", order)) for sparse, order, terms in grid)
    assert_alike(libraries, (case for case in cases if not (case.in_place and case.c)))


@pytest.mark.parametrize("types", PRODUCTS[:4], ids=str)
def test_sizes_from_the_smallest_up(libraries, types):
    sizes = ((8, 8, 8), (16, 8, 16), (32, 16, 32), (48, 24, 80), (1056, 528, 544))
    assert_alike(libraries, (Case(**types, m=m, n=n, k=k, ops=ops) for m, n, k in sizes for ops in ("NT", "NN")))


def test_a_search_leaves_the_product_in_d(libraries):
    assert_alike(libraries, [Case(beta=1)], "MatmulSearch")


def test_c_keeps_its_own_batch_stride(library):
    """NVIDIA's 0.8 reads it with D's."""
    assert outcome(library, Case(batch=3, shared="C", beta=1), "Matmul") is True


@pytest.mark.parametrize(
    ("planned", "changes"),
    [
        (Case(), {RELU: c_int(1)}),
        (Case(bias="shared", relu=(0, 1e30)), {UPPER_BOUND: c_float(9), THRESHOLD: c_float(3)}),
        (Case("s8", alpha=0, bias="shared", gelu=1), {GELU_SCALE: c_float(2)}),
        (Case(bias="shared", batch=2), {BIAS_STRIDE: c_int64(96)}),
    ],
)
def test_after_the_plan_only_the_bias_may_move(libraries, planned, changes):
    results = []
    for library in libraries:
        program = Program(planned)
        plan = program.plan(library)
        bias = torch.tensor([7, 20], dtype=program.vectors[2].dtype, device="cuda").repeat_interleave(96)
        for attribute, value in (changes | {BIAS: c_void_p(bias.data_ptr())}).items():
            library.set("MatmulDescSetAttribute", program.product, attribute, value)
        program.multiply(library, plan, program.compress(library, plan))
        results.append(program.d.memory.cpu())
    assert torch.equal(*results)


def test_batches_may_be_set_until_the_plan_is_made(libraries):
    for library in libraries:
        program = Program(Case(batch=2))
        expected, selection, plan = program.expected(), opaque(), opaque()
        for operand in (program.a, program.b, program.c, program.d):
            operand.batch = 1
        product = program.describe(library)
        for descriptor in program.descriptors:
            library.set("MatDescSetAttribute", descriptor, BATCHES, c_int(2))
        library.MatmulAlgSelectionInit(selection, product, 0)
        library.MatmulPlanInit(plan, product, selection)
        program.multiply(library, plan, program.compress(library, plan))
        assert torch.equal(program.d.memory.cpu().double(), expected)


@pytest.mark.parametrize("method", [TILE, STRIP])
@pytest.mark.parametrize("ab", ["f16", "f32", "s8"])
def test_pruning_keeps_as_much_and_passes_the_check(libraries, ab, method):
    layouts = [("NT", "row")] if ab == "s8" else itertools.product(("NT", "TN"), ("row", "col"))
    for sparse, (ops, order) in itertools.product("AB", layouts):
        program = Program(Case(ab, sparse=sparse, ops=ops, orders=(order, order, "row"), padding=32, batch=2))
        dense = torch.randint_like(program.w.memory, -100, 101)
        pruned = [torch.full_like(dense, 5) for _ in libraries]
        for library, result in zip(libraries, pruned, strict=True):
            library.SpMMAPrune(program.describe(library), dense, result, method, None)
        # Ties may fall either way.
        assert pruned[0].double().abs().sum() == pruned[1].double().abs().sum()
        flags = torch.full((3,), 7, dtype=torch.int32, device="cuda")
        for matrix, flag in zip((dense, *pruned), flags, strict=True):
            libraries[0].SpMMAPruneCheck(program.describe(libraries[0]), matrix, flag, None)
        assert flags.tolist() == [1, 0, 0]


@pytest.mark.parametrize("sparse", "AB")
@pytest.mark.parametrize("ops", ["NT", "TN"])
def test_the_second_forms_do_as_the_first(library, sparse, ops):
    program = Program(Case(sparse=sparse, ops=ops, m=48, n=16, k=208))
    plan, expected, w = program.plan(library), program.expected(), program.w.memory
    which = program.descriptors["AB".index(sparse)], int(sparse == "A"), "NT".index(ops["AB".index(sparse)])
    flag, sizes = torch.ones(1, dtype=torch.int32, device="cuda"), (c_size_t(), c_size_t())
    library.SpMMAPrune2(*which, w, w, STRIP, None)
    library.SpMMAPruneCheck2(*which, w, flag, None)
    library.SpMMACompressedSize2(which[0], *map(byref, sizes))
    compressed = torch.full((sizes[0].value + 256,), 255, dtype=torch.uint8, device="cuda")
    library.SpMMACompress2(*which, w, compressed, None, None)
    program.multiply(library, plan, compressed.clone())
    assert (flag.item(), compressed[-256:].min().item()) == (0, 255)
    assert torch.equal(program.d.memory.cpu().double(), expected)


def test_a_graph_replays_compression_and_the_product(library):
    program = Program(Case(m=1024, k=1024, n=16))
    plan, expected, graph = program.plan(library), program.expected(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        stream = c_void_p(torch.cuda.current_stream().cuda_stream)
        program.multiply(library, plan, program.compress(library, plan, stream), stream)
    for sign in (-1, 1, -1):
        program.w.memory.neg_()
        graph.replay()
        assert torch.equal(program.d.memory.cpu().double(), sign * expected)
