"""torch.compile, tracing, streams and CUDA graphs."""

import copy
import cProfile
import io
import pickle
import pstats

import pytest
import torch
from layer_samples import Gated, integers, prune_model, pruned_linear, tiny_model
from sievemm import InputError
from sievemm.torch import Linear, sparsify
from torch._dynamo.backends.common import aot_autograd
from torch.fx.experimental.proxy_tensor import make_fx


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


def recorder(graphs):
    return lambda graph, inputs: graphs.append(graph) or graph


def test_forward_and_backward_in_one_graph(device):
    dense = pruned_linear(device=device)
    compiled = torch.compile(Linear.from_dense(copy.deepcopy(dense)), fullgraph=True, backend="aot_eager")
    for tokens in (2, 5, 40):
        x = integers(tokens, 128, device=device).requires_grad_()
        results = [(y := one(x), *torch.autograd.grad(y.sum(), [x, one.bias])) for one in (compiled, dense)]
        torch.testing.assert_close(*results, atol=0, rtol=0)


def test_a_quantised_layer_and_a_read_of_weight_compile():
    layer = Linear.from_weight(integers(8, 32, dtype=torch.int8), weight_scale=0.5)

    def call(x):
        return layer(x.to(layer.weight.dtype)) + layer.weight[:, 0]

    assert torch.equal(torch.compile(call, fullgraph=True, backend="aot_eager")(integers(3, 32)), call(integers(3, 32)))


def test_layers_of_one_shape_share_a_graph_but_not_their_weights():
    graphs, x = [], integers(3, 128)
    call = torch.compile(lambda layer: layer(x), fullgraph=True, backend=recorder(graphs))
    for seed in range(3):
        assert torch.equal(call(Linear.from_dense(pruned_linear(seed=seed))), pruned_linear(seed=seed)(x))
    assert len(graphs) == 1


def products_in(graph):
    return [node for node in graph.graph.nodes if node.target is torch.ops.sievemm.linear.default]


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, torch.enable_grad])
def test_a_compiled_model_has_one_product_for_layers_that_share_an_input(mode):
    model, graphs, tokens = prune_model(tiny_model()), [], torch.arange(6)[None]
    expected = model(tokens).logits
    sparsify(model)
    model.compile(fullgraph=True, backend=aot_autograd(fw_compiler=recorder(graphs)))
    for _ in range(2):
        with mode():
            torch.testing.assert_close(model(tokens, use_cache=False).logits, expected)
    [graph] = graphs
    assert len(products_in(graph)) == 2 * 4


def gated(seed=0):
    model = Gated(seed)
    sparsify(model, fuse=[("gate", "up")])
    return model


def both(self, x):
    return self.gate(x), self.up(x)


@torch.no_grad()
@torch._dynamo.config.patch(side_effect_replay_policy="error")
def test_a_compiled_call_replays_no_side_effect_and_copies_no_weights():
    graphs, x = [], integers(3, 128)
    compiled = torch.compile(gated(), fullgraph=True, backend=recorder(graphs))
    for _ in range(2):
        torch.testing.assert_close(compiled(x, both), Gated()(x, both), atol=0, rtol=0)
    [graph] = graphs
    [weights] = {node.args[1] for node in products_in(graph)}
    # With CUDA graphs, inputs that are not static would be copied, without the rest of their storage.
    assert weights.meta["tensor_dict"]["_dynamo_static_input_type"]


@torch.no_grad()
@pytest.mark.parametrize("quantised", [False, True])
def test_the_operator_needs_nothing_but_its_tensor(device, quantised):
    weight, x = pruned_linear(device=device).weight, integers(3, 128, device=device)
    layer = Linear.from_weight(weight.to(torch.int8), weight_scale=0.5) if quantised else Linear.from_weight(weight)
    expected, graph = layer(x), make_fx(layer)(x)
    torch.save(dict(graph.named_parameters()), file := io.BytesIO())
    del layer
    assert torch.equal(graph(x), expected)
    for name, twin in torch.load(io.BytesIO(file.getvalue())).items():
        setattr(graph, name, twin)
    assert torch.equal(graph(x), expected)
    setattr(graph, name, torch.nn.Parameter(twin.clone(), False))
    with pytest.raises(InputError, match="without packed weights in its storage"):
        graph(x)


def test_a_pickle_holds_the_weights_once():
    layer = Linear.from_dense(pruned_linear(1024, 1024, bias=False))
    assert len(pickle.dumps(layer)) < 1.2 * layer.nbytes


@torch.no_grad()
def test_more_layers_add_no_python_calls_around_the_graph():
    def without_the_graph(graph, inputs):
        outputs = graph(*inputs)
        return lambda *inputs: outputs

    def calls(count):
        torch.compiler.reset()
        layers, x = [gated() for _ in range(count)], integers(3, 128)
        compiled = torch.compile(lambda x: [layer(x, both) for layer in layers], backend=without_the_graph)
        compiled(x)
        (profile := cProfile.Profile()).runcall(compiled, x)
        return pstats.Stats(profile).total_calls

    assert calls(3) == calls(1)


@pytest.mark.parametrize(
    "body",
    [
        lambda self, x: (self.gate(x), self.up(x.neg_())),
        lambda self, x: (self.gate(x), x[0].neg_(), self.up(x)),
        lambda self, x: (self.gate(x), self.gate(x).relu_(), self.up(x).relu_(), self.up(x)),
        lambda self, x: (self.gate(x), torch._dynamo.graph_break(), self.up(x.neg_())),
    ],
    ids=["changed input", "changed view", "changed output", "graph break"],
)
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_compiled_shared_product_is_never_stale(body, mode):
    model, dense = gated(), Gated()
    for one in (model, dense):
        one.gate.bias = one.up.bias = None  # so that the outputs are the product's own columns
    with mode():
        results = torch.compile(model, backend="aot_eager")(x := integers(3, 128), body)
        torch.testing.assert_close(results, dense(integers(3, 128), body), atol=0, rtol=0)
        model.gate(x)
        assert torch.equal(model.up(x.neg_()), dense.up(x))


def test_a_compiled_model_follows_its_layers():
    call = torch.compile(lambda model, x: model(x, both), fullgraph=True, backend="aot_eager")

    def check(model, dense):
        x = integers(3, 128, dtype=dense.up.bias.dtype).requires_grad_()
        results = [
            (y := torch.cat(ys, -1), *torch.autograd.grad(y.sum(), x)) for ys in (call(model, x), both(dense, x))
        ]
        torch.testing.assert_close(*results, atol=0, rtol=0)

    model, dense = gated(), Gated()
    for twin in (model, copy.deepcopy(model), pickle.loads(pickle.dumps(gated())), model):
        check(twin, dense)
    model.up, dense.up = gated(2).up, Gated(2).up
    check(model, dense)
    check(model.float(), dense.float())


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("trace", [getattr(torch.jit, "trace", None), lambda f, x: make_fx(f)(x)], ids=["jit", "fx"])
def test_a_tracer_sees_the_product(trace):
    if trace is None:
        pytest.skip("this PyTorch has no torch.jit.trace")
    dense = pruned_linear(bias=False)
    layer = Linear.from_dense(dense)
    assert torch.equal(trace(layer, integers(3, 128))(integers(3, 128, seed=1)), dense(integers(3, 128, seed=1)))


@torch.no_grad()
def test_it_follows_the_current_stream(gpu):
    dense = pruned_linear(device=gpu)
    layer, x, later = Linear.from_dense(dense), integers(3, 128, device=gpu), integers(3, 128, device=gpu, seed=1)
    layer(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)
        x.copy_(later)
        y = layer(x)
    torch.cuda.synchronize()
    assert torch.equal(y, dense(later))


@torch.no_grad()
@pytest.mark.parametrize(("columns", "rows"), [(128, 48), (8192, 1536)])
def test_a_cuda_graph_replays_it(gpu, columns, rows):
    dense = pruned_linear(columns, rows, device=gpu)
    layer, x = Linear.from_dense(dense), integers(3, columns, device=gpu)
    layer(x)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y, first = layer(x), layer(x[:1])  # one token needs no warming up
    for seed in (1, 2):
        x.copy_(integers(3, columns, device=gpu, seed=seed))
        graph.replay()
        assert torch.equal(y.float(), x.float() @ dense.weight.float().T + dense.bias)
        assert torch.equal(first, y[:1])


@torch.no_grad()
def test_the_compilers_own_cuda_graphs_follow_each_layer(gpu):
    call = torch.compile(lambda layer, x: layer(x), fullgraph=True, mode="reduce-overhead")
    for seed in range(3):
        dense = pruned_linear(bias=False, device=gpu, seed=seed)
        layer = Linear.from_dense(dense)
        for step in range(4):
            x = integers(3, 128, device=gpu, seed=step)
            assert torch.equal(call(layer, x), dense(x))
        del layer


def test_pytorch_counts_the_packed_memory(gpu):
    dense = pruned_linear(2048, 1024, bias=False, device=gpu)
    before = torch.cuda.memory_allocated()
    layer = Linear.from_dense(dense)
    assert layer.nbytes <= torch.cuda.memory_allocated() - before <= layer.nbytes + 2**20 + 1024
    del layer
    assert torch.cuda.memory_allocated() - before <= 512


@pytest.mark.slow
def test_generate_with_a_static_cache_and_inductor(device):
    from transformers import CompileConfig

    model = prune_model(tiny_model(device=device))
    options = {"inputs": torch.tensor([[5, 6, 7]], device=device), "max_new_tokens": 8, "do_sample": False}
    expected = model.generate(**options)
    sparsify(model, force=True)
    compiling = CompileConfig(fullgraph=True)
    compiling._compile_all_devices = True
    assert torch.equal(model.generate(**options, cache_implementation="static", compile_config=compiling), expected)
    assert hasattr(model, "_compiled_call")
