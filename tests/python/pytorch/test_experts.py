"""The layer of experts."""

import copy
import io
import pickle

import pytest
import sievemm
import torch
from sievemm import InputError
from sievemm.torch import ClampedSwiglu, Experts
from sievemm.torch.experts.activations import recognised
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional

EXPERTS, HIDDEN, INNER = 5, 128, 96


def clamped(gate, up):
    gate = gate.clamp(max=2)
    return gate * torch.sigmoid(1.702 * gate) * (up.clamp(-2, 2) + 1)


def squared_relu(up):
    return up.relu().square()


# What the layer is given, what that computes, and whether it has gates.
ACTIVATIONS = {
    "silu": ("silu", lambda gate, up: functional.silu(gate) * up, True),
    "clamped": (ClampedSwiglu(limit=2), clamped, True),
    "function": (clamped, clamped, True),
    "no gates": ("gelu", functional.gelu, False),
    "function, no gates": (squared_relu, squared_relu, False),
}


class Sample:
    """A layer, its arguments, and the same in plain float32."""

    def __init__(self, device="cpu", activation="silu", weight_format=None, seed=0):
        torch.manual_seed(seed)
        given, self.function, self.is_gated = ACTIVATIONS[activation]
        self.dtype = torch.float32 if device == "cpu" else torch.float16
        shapes = (EXPERTS, INNER * (1 + self.is_gated), HIDDEN), (EXPERTS, HIDDEN, INNER)
        stacks = [(torch.randn(shape, device=device) / 8).to(self.dtype) for shape in shapes]
        stacks = [sievemm.prune(one.flatten(0, 1), pattern="2:4").view_as(one) for one in stacks]
        self.biases = [torch.nn.Parameter(torch.randn(shape[:2], device=device)) for shape in shapes]
        stacks = [sievemm.quantize(one, weight_format) for one in stacks] if weight_format else stacks
        self.stacks = [one.dequantize() if weight_format else one.float() for one in stacks]
        biases = dict(zip(("gate_up_bias", "down_bias"), self.biases, strict=True))
        self.layer = Experts.from_weights(*stacks, activation=given, **biases)
        self.arguments = self.tokens(33)

    def tokens(self, count):
        device = self.stacks[0].device
        ids = torch.randint(-1, EXPERTS - 1, (count, 3), device=device)
        ids[:1] = -1
        return torch.randn(count, HIDDEN, device=device).to(self.dtype), ids, torch.rand(count, 3, device=device)

    def expected(self, x, ids, shares):
        rows = (self.stacks[0][ids] @ x.float()[:, None, :, None])[..., 0] + self.biases[0][ids]
        each = (self.stacks[1][ids] @ self.function(*rows.chunk(1 + self.is_gated, -1))[..., None])[..., 0]
        return ((each + self.biases[1][ids]) * (shares * (ids >= 0))[..., None]).sum(1)

    def assert_near(self, found, expected, dtype=None):
        assert (found.to(expected.device) - expected).norm() < 20 * torch.finfo(
            dtype or self.dtype
        ).eps * expected.norm()


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


@pytest.mark.parametrize("weight_format", [None, "int4", "nvfp4", "mxfp4"])
@pytest.mark.parametrize("activation", ACTIVATIONS)
@torch.no_grad()
def test_the_layer(device, weight_format, activation):
    sample = Sample(device, activation, weight_format)
    layer, y = sample.layer, sample.layer(*sample.arguments)
    sample.assert_near(y, sample.expected(*sample.arguments))
    assert not y[0].any() and layer.weight_formats == (weight_format, weight_format)
    assert layer(*sample.tokens(0)).shape == (0, HIDDEN)
    for view, unpacked, real in zip((layer.gate_up, layer.down), layer.unpack(), sample.stacks, strict=True):
        assert torch.equal(unpacked.dequantize().to(device) if weight_format else unpacked.float(), real)
        assert torch.equal(view, real.to(sample.dtype))


@pytest.mark.parametrize("weight_format", [None, "int8", "nvfp4"])
@torch.no_grad()
def test_copies_and_states(device, weight_format):
    sample = Sample(device, "function", weight_format)
    torch.save(sample.layer, file := io.BytesIO())
    file.seek(0)
    other = Sample(device, "function", seed=1).layer
    empty = Experts(EXPERTS, HIDDEN, INNER, activation=clamped, bias=True, device="meta")
    other.load_state_dict(sample.layer.state_dict())
    empty.load_state_dict(sample.layer.state_dict(), assign=True)
    copies = copy.deepcopy(sample.layer), pickle.loads(pickle.dumps(sample.layer)), torch.load(file, weights_only=False)
    for layer in (*copies, other, empty.to(device)):
        sample.assert_near(layer(*sample.arguments), sample.expected(*sample.arguments))
        assert layer.weight_formats == sample.layer.weight_formats
    assert copies[0]._packed is sample.layer._packed


def test_a_state_may_be_dense_or_partial_but_must_fit():
    sample, other = Sample(), Sample(seed=1)
    assert sample.layer.state_dict()["down.compressed"].numel() == sample.stacks[1].numel() // 2
    findings = sample.layer.load_state_dict({"down": other.stacks[1]}, strict=False)
    assert "gate_up" in findings.missing_keys
    assert torch.equal(sample.layer.down, other.stacks[1]) and torch.equal(sample.layer.gate_up, sample.stacks[0])
    with pytest.raises(RuntimeError, match=r"The stacks are .*\(5, 96, 128\)"):
        sample.layer.load_state_dict({"down": other.stacks[1].mT}, strict=False)
    with pytest.raises(InputError, match="can't be changed in place"):
        sample.layer.down[0].zero_()


@pytest.mark.parametrize("weight_format", [None, "int4"])
@torch.no_grad()
def test_it_moves_to_every_type_and_device(device, weight_format):
    sample = Sample("cpu", "clamped", weight_format)
    expected, (x, ids, shares) = sample.expected(*sample.arguments), sample.arguments
    layer = copy.deepcopy(sample.layer)
    for dtype in (torch.float32, torch.float16, torch.bfloat16):
        y = layer.to(device, dtype)(x.to(device, dtype), ids.to(device).int(), shares.to(device, dtype))
        sample.assert_near(y, expected, torch.float16 if dtype == torch.float32 else dtype)
    assert layer.cpu().weight_formats == (weight_format, weight_format)
    with pytest.raises(InputError, match="the experts take torch.bfloat16 on cpu"):
        layer(x, ids, shares)
    with torch.autocast("cpu"):
        sample.assert_near(layer(x, ids, shares), expected, torch.bfloat16)


@pytest.mark.parametrize(
    ("activation", "weight_format"), [("silu", "int4"), ("clamped", None), ("function, no gates", None)]
)
def test_gradients_in_one_graph(device, activation, weight_format):
    sample = Sample(device, activation, weight_format)
    compiled = torch.compile(sample.layer, fullgraph=True, backend="aot_eager")
    for module, tokens in ((sample.layer, 9), (compiled, 9), (compiled, 40)):
        x, ids, shares = sample.tokens(tokens)
        inputs, gradient = [x.requires_grad_(), shares.requires_grad_(), *sample.biases], torch.randn_like(x)
        results = [
            (y := one(x, ids, shares), *torch.autograd.grad(y, inputs, gradient)) for one in (module, sample.expected)
        ]
        for found, expected in zip(*results, strict=True):
            sample.assert_near(found, expected.float())


def test_no_gradient_goes_missing_in_silence():
    layer = (sample := Sample()).layer
    x, ids, shares = sample.arguments
    with pytest.raises(InputError, match="can't learn"):
        layer.requires_grad_()
    with pytest.raises(InputError, match="Forward-mode"):
        torch.func.jvp(lambda x: layer(x, ids, shares), (x,), (x,))
    with pytest.raises(InputError, match="would get no gradient"):
        Experts.from_weights(sample.stacks[1].mT, sample.stacks[1], activation=torch.nn.PReLU())
    (first,) = torch.autograd.grad(layer(x.requires_grad_(), ids, shares).square().sum(), x, create_graph=True)
    with pytest.raises(RuntimeError, match="no autograd formula"):
        first.sum().backward()


@torch.no_grad()
def test_layers_share_a_graph_which_needs_only_their_tensors():
    graphs = []
    call = torch.compile(
        lambda layer, *rest: layer(*rest), fullgraph=True, backend=lambda graph, _: graphs.append(graph) or graph
    )
    for sample in (Sample(activation="clamped", seed=seed) for seed in range(2)):
        assert torch.equal(call(sample.layer, *sample.arguments), sample.layer(*sample.arguments))
    assert len(graphs) == 1
    graph = pickle.loads(pickle.dumps(make_fx(sample.layer)(*sample.arguments)))
    assert torch.equal(graph(*sample.arguments), sample.layer(*sample.arguments))


@pytest.mark.parametrize("mode", ["graph", "reduce-overhead"])
@torch.no_grad()
def test_a_cuda_graph_replays_with_other_routing(gpu, mode):
    sample = Sample(gpu, "clamped", "int4")
    compiled = torch.compile(sample.layer, fullgraph=True, mode="reduce-overhead")
    y = sample.layer(*sample.arguments)
    if mode == "graph":
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            y = sample.layer(*sample.arguments)
    for _ in range(4):
        for old, new in zip(sample.arguments, sample.tokens(33), strict=True):
            old.copy_(new)
        found = graph.replay() or y if mode == "graph" else compiled(*sample.arguments)
        sample.assert_near(found, sample.expected(*sample.arguments))


def test_the_layer_refuses_what_does_not_fit():
    sample = Sample()
    (gate_up, down), (x, _, shares) = sample.stacks, sample.tokens(1)
    for stacks, options, reason in [
        ((gate_up, down.mT), {}, "Is one of them transposed"),
        ((gate_up.half(), down), {}, "both must be of one device"),
        ((gate_up, down), {"activation": "swish"}, "Choose relu, gelu"),
        ((down.mT, down), {"activation": ClampedSwiglu()}, "have no gates"),
        ((gate_up, down), {"down_bias": torch.ones(HIDDEN)}, r"down_bias is \(128,\)"),
    ]:
        with pytest.raises(InputError, match=reason):
            Experts.from_weights(*stacks, **options)
    for stray in (EXPERTS, -2):
        with pytest.raises(InputError, match=f"{stray}"):
            sample.layer(x, torch.full((1, 3), stray), shares)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda gate, up: (functional.silu(gate.float()) * up.float()).to(up.dtype), "silu"),
        (lambda gate, up: functional.gelu(gate, approximate="tanh") * up, "gelu-tanh"),
        (lambda gate, up: functional.gelu(gate) * up, "gelu"),
        (clamped, ClampedSwiglu(2)),
        (lambda gate, up: functional.silu(gate.clamp(max=300)) * up.clamp(-300, 300), ClampedSwiglu(300, 1, 0)),
        (lambda gate, up: functional.silu(gate).clamp(max=7) * up.clamp(-7, 7), None),
        (lambda gate, up: functional.silu(gate) * up.clamp(max=30000), None),
        (lambda gate, up: functional.silu(up) * gate, None),
        (lambda gate, up: functional.silu(gate) * up.roll(1, -1), None),
    ],
)
def test_a_function_is_recognised_only_if_it_is_the_same(function, expected):
    assert recognised(function, True, 24) == (expected or function)
