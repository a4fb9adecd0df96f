import copy
import io
import weakref

import numpy as np
import pytest
import sievemm
import torch
from layer_samples import integers, pruned_linear
from sievemm.torch import Linear
from torch import nn
from torch.autograd import forward_ad

INPUTS = {
    "vector": lambda make: make(128),
    "one token": lambda make: make(1, 1, 128),
    "leading dimensions": lambda make: make(2, 3, 5, 128),
    "no tokens": lambda make: make(2, 0, 128),
    "transposed": lambda make: make(128, 7).T,
    "sliced": lambda make: make(4, 300)[::2, 1:257:2],
    "misaligned": lambda make: make(3 * 128 + 1)[1:].view(3, 128),
    "expanded": lambda make: make(1, 128).expand(5, 128),
}


def pair(device="cpu", **options):
    dense = pruned_linear(device=device, **options)
    return dense, Linear.from_dense(copy.deepcopy(dense))


@pytest.mark.parametrize("arrange", INPUTS.values(), ids=INPUTS)
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_it_equals_the_dense_layer(device, arrange, mode):
    dense, layer = pair(device)
    x = arrange(lambda *shape: integers(*shape, device=device))
    with mode():
        assert torch.equal(layer(x), dense(x))
        assert layer(x).is_contiguous()


def test_the_core_takes_tensors(device):
    w, x = pruned_linear(device=device).weight, integers(3, 128, device=device)
    packed = sievemm.pack(w)
    y = sievemm.matmul(packed, x, alpha=torch.tensor(2.0), out_dtype=torch.float32)
    assert (packed.device, y.device, y.dtype) == (device, x.device, torch.float32)
    assert torch.equal(y, 2 * (x @ w.T).float())
    assert sievemm.verify(w, x, y, alpha=2).ok
    assert torch.equal(sievemm.unpack(packed, like=x), w)
    assert sievemm.check(sievemm.prune(w, pattern="2:4")).ok


def test_gradients_flow_to_the_input_and_the_bias(device):
    def gradients(layer):
        x = integers(2, 3, 128, device=device).requires_grad_()
        y, bias = layer(x), layer.bias
        del layer  # the graph keeps what it needs
        y.backward(integers(2, 3, 48, device=device))
        return x.grad, bias.grad

    found = gradients(Linear.from_dense(pruned_linear(device=device)))
    torch.testing.assert_close(found, gradients(pruned_linear(device=device)), atol=0, rtol=0)


def through_dual_tensors(function, x):
    with forward_ad.dual_level():
        return function(forward_ad.make_dual(x, x))


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize(
    "differentiate",
    [
        through_dual_tensors,
        lambda function, x: torch.func.jvp(function, (x,), (x,)),
        lambda function, x: torch.func.jacfwd(function)(x),
    ],
    ids=["dual tensors", "jvp", "jacfwd"],
)
def test_a_forward_mode_derivative_is_refused_and_not_zero(differentiate, bias):
    dense, layer = pair(bias=bias)
    with pytest.raises(sievemm.InputError, match="Forward-mode"):
        differentiate(layer, integers(128))
    assert torch.equal(layer(integers(128)), dense(integers(128)))


@pytest.mark.parametrize("negated", ["input", "bias"])
def test_a_lazily_negated_operand_keeps_its_sign(negated):
    operands = {"input": torch.ones(1), "bias": torch.ones(1), negated: torch.tensor([3j]).conj().imag}
    layer = Linear.from_weight(torch.ones(1, 1), operands["bias"])
    with torch.no_grad():
        assert layer(operands["input"]).item() == -2


def test_a_layer_made_in_inference_mode_can_pass_gradients():
    with torch.inference_mode():
        dense, layer = pair(bias=False)
    x = integers(128).requires_grad_()
    layer(x).sum().backward()
    assert torch.equal(x.grad, dense.weight.detach().sum(0))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_autocast(device, dtype):
    dense, layer = pair(device, dtype=dtype)
    x = integers(3, 128, device=device, dtype=torch.float32).requires_grad_()
    with torch.autocast(x.device.type, torch.bfloat16):
        y, expected = layer(x), dense(x)
    torch.testing.assert_close(y, expected, atol=0, rtol=0)
    torch.testing.assert_close(torch.autograd.grad(y.sum(), x), torch.autograd.grad(expected.sum(), x), atol=0, rtol=0)


def test_to_changes_the_type_and_the_device(device):
    dense, layer = pair(dtype=torch.float32)
    for target in [(device, torch.bfloat16), ("cpu", torch.float16)]:
        x = integers(3, 128).to(*target)
        assert torch.equal(layer.to(*target)(x), dense.to(*target)(x))
        assert (layer.weight.device, layer.weight.dtype) == (x.device, x.dtype)
    with pytest.raises(sievemm.InputError, match="float64"):
        layer.double()
    assert torch.equal(layer(x), dense(x))


def test_copies_are_independent(device):
    dense, layer = pair(device)
    torch.save(layer, file := io.BytesIO())
    x = integers(3, 128, device=device)
    for twin in (copy.deepcopy(layer), torch.load(io.BytesIO(file.getvalue()), weights_only=False)):
        assert torch.equal(twin(x), dense(x))
        twin.float().bias.data.zero_()
    assert torch.equal(layer(x), dense(x))


@pytest.mark.parametrize("assign", [False, True])
def test_the_state_dict_is_packed_and_loads_as_does_a_dense_one(device, assign):
    dense, layer = pair(device)
    assert set(layer.state_dict()) == {"weight", "shape", "bitmask", "row_offsets", "compressed", "bias"}
    assert sum(tensor.nbytes for tensor in layer.state_dict().values()) < 0.55 * dense.weight.nbytes
    x = integers(3, 128, device=device)
    for source in (layer, dense):
        fresh = Linear(128, 48, device="meta" if assign else device, dtype=torch.float16)
        fresh.load_state_dict(source.state_dict(), assign=assign)
        assert torch.equal(fresh.to(device)(x), dense(x))


def test_a_bad_state_dict_is_refused_and_nothing_is_lost():
    dense, layer = pair(bias=False)
    state = layer.state_dict()
    with pytest.raises(RuntimeError, match=r"weight is \(48, 64\), but the layer's is \(48, 128\)"):
        layer.load_state_dict(pruned_linear(64, bias=False).state_dict())
    with pytest.raises(RuntimeError, match="lacks its `row_offsets`"):
        layer.load_state_dict({key: value for key, value in state.items() if key != "row_offsets"})
    with pytest.raises(RuntimeError, match="weight: "):
        layer.load_state_dict(state | {"compressed": state["compressed"][:-1]})
    with pytest.raises(RuntimeError, match='Missing key.*"weight"'):
        layer.load_state_dict({})
    assert torch.equal(layer.weight, dense.weight)


def test_it_holds_no_dense_copy(device):
    columns, rows = (1024, 512) if device == "cpu" else (4096, 8192)  # a GPU is fastest with a small layer dense
    dense = pruned_linear(columns, rows, device=device)
    layer, storage = Linear.from_dense(dense), weakref.ref(dense.weight.untyped_storage())
    del dense
    assert storage() is None
    assert [name for name, _ in layer.named_parameters()] == ["bias"]
    assert layer.nbytes < 0.55 * columns * rows * 2


def test_weight_reads_as_the_dense_one_and_can_be_assigned(device):
    dense, layer = pair(device)
    assert (layer.weight.shape, layer.weight.requires_grad) == ((48, 128), False)
    assert torch.equal(layer.weight.data.T[3:].chunk(2)[1], dense.weight.T[3:].chunk(2)[1])
    assert layer.weight[0].tolist() == dense.weight[0].tolist()
    assert sievemm.statistics(layer.weight) == sievemm.statistics(dense.weight)
    layer.weight = -layer.weight
    assert torch.equal(layer.weight, -dense.weight)


@pytest.mark.parametrize(
    "write",
    [
        lambda w: w.zero_(),
        lambda w: w.data.add_(1),
        lambda w: w.T[0].fill_(1),
        lambda w: w.__setitem__(0, 1),
        lambda w: setattr(w, "data", torch.zeros_like(w)),
        lambda w: torch.ones(48, 128, out=w),
        lambda w: w[0].mul_(2),
        lambda w: w.mul_(torch.ones(128)),
        lambda w: w.detach().numpy().__setitem__(slice(None), 0),
        lambda w: w.numpy()[0].__setitem__(0, 0),
    ],
)
def test_a_write_to_weight_is_never_lost_in_silence(write):
    with pytest.raises(sievemm.InputError, match="can't be changed in place"):
        write(pair()[1].weight)


def test_other_libraries_get_no_writable_copy_of_weight():
    dense, layer = pair()
    assert (np.asarray(layer.weight) == dense.weight.detach().numpy()).all()
    with pytest.raises(ValueError, match="read-only"):
        np.asarray(layer.weight).fill(0)
    with pytest.raises(sievemm.InputError, match="clone"):
        np.from_dlpack(layer.weight)


def test_the_whole_weight_can_be_scaled_in_place(device):
    (dense, layer), x = pair(device, bias=False), integers(3, 128, device=device)
    quantised = Linear.from_weight(dense.weight.to(torch.int8), weight_scale=1, input_rounding="none").half()
    for one in (layer, quantised):
        twin, weight = copy.deepcopy(one), one.weight
        weight.mul_(8).div_(2)
        assert torch.equal(weight, 4 * dense.weight) and torch.equal(one(x), 4 * dense(x))
        assert torch.equal(twin(x), dense(x))


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad])
def test_vmap(device, mode):
    (dense, layer), x = pair(device), integers(2, 3, 128, device=device)
    biases = integers(3, 48, device=device)
    with mode():
        assert torch.equal(torch.vmap(layer, 1)(x), torch.vmap(dense, 1)(x))
        for dims in [(0, 1), (0, None)]:
            found, expected = (
                torch.vmap(lambda bias, x, one=one: torch.func.functional_call(one, {"bias": bias}, x), dims)(biases, x)
                for one in (layer, dense)
            )
            assert torch.equal(found, expected)


def test_bfloat16_autocast_keeps_its_range_over_float16_weights(device):
    dense, layer = pair(device, bias=False)
    x = integers(2, 128, device=device, dtype=torch.float32) * torch.tensor([[2.0**40], [2.0**-40]], device=device)
    with torch.autocast(x.device.type, torch.bfloat16):
        assert torch.equal(layer(x), dense(x))


def test_a_forward_of_its_own_is_never_dropped():
    def layer_with(forward):
        return type("Own", (nn.Linear,), {"forward": forward})(8, 4)

    x = torch.randn(3, 8)
    for plain in [lambda self, x: x @ self.weight.T + self.bias, lambda self, x: nn.Linear.forward(self, x)]:
        layer = layer_with(plain)
        torch.testing.assert_close(Linear.from_dense(layer)(x), layer(x))
    for other in [
        lambda self, x: x @ self.weight.T,
        lambda self, x: (x.mul_(2), x @ self.weight.T + self.bias)[1],
        lambda self, x: x @ self.weight.T + self.bias if self.training else x,
        lambda self, x: x.float() @ self.weight.T + self.bias,
    ]:
        with pytest.raises(sievemm.InputError, match="forward of its own"):
            Linear.from_dense(layer_with(other))


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (integers(3, 127), r"\(3, 127\) on cpu, but the layer takes torch.float16 \(..., 128\)"),
        (integers(3, 128).float(), "is torch.float32"),
        (integers(3, 128).to("meta"), "on meta"),
        (torch.tensor(1.0).half(), r"\(\)"),
    ],
)
def test_a_bad_input_is_refused(x, message):
    with pytest.raises(sievemm.InputError, match=message):
        pair(bias=False)[1](x)


def test_a_layer_without_weights_says_so():
    with pytest.raises(sievemm.InputError, match="no weights"):
        Linear(4, 4)(torch.ones(4))


@pytest.mark.parametrize("dtype", [torch.int8, torch.float8_e4m3fn])
@pytest.mark.parametrize("input_scale", [None, 0.05])
def test_quantised_weights_stay_8_bit(device, dtype, input_scale):
    values = pruned_linear(device=device).weight.detach().to(dtype)
    scale, bias = torch.linspace(0.5, 2, 48, device=device), integers(48, device=device, dtype=torch.float32)
    layer = Linear.from_weight(values, bias, weight_scale=scale[:, None], input_scale=input_scale)
    x = torch.randn(4, 128, generator=torch.Generator().manual_seed(0)).to(device)
    x[0] = 0
    limit = 127 if dtype == torch.int8 else 448
    step = torch.tensor(input_scale, device=device) if input_scale else (x.abs().amax(1, True) / limit).clamp(min=1e-30)
    rounded = (x / step).round() if dtype == torch.int8 else (x / step).to(dtype).float()
    weight = values.float() * scale[:, None]
    y = layer(x.requires_grad_())
    torch.testing.assert_close(y, (rounded * step) @ weight.T + bias, atol=0.05, rtol=1e-3)
    torch.testing.assert_close(torch.autograd.grad(y.sum(), x)[0][1], weight.sum(0))

    fresh = Linear(128, 48, device=device)
    fresh.load_state_dict(layer.state_dict())
    assert torch.equal(fresh(x), y)
    assert layer.bfloat16().unpack().values.dtype == dtype
    x = x.detach().bfloat16()
    x[1, 5] = torch.nan
    assert (layer(x).dtype, layer(x).isnan().any(1).tolist()) == (torch.bfloat16, [False, True, False, False])


@pytest.mark.parametrize("dtype", [torch.int8, torch.float8_e4m3fn])
@pytest.mark.parametrize("rounding", ["none", "tensor"])
def test_an_8_bit_layer_keeps_its_rounding(device, dtype, rounding):
    """Beside 1000 a 1 is rounded to 0 in int8, and beside a million in fp8 too."""
    values = torch.tensor([0.0, 0, 1, 1], device=device).repeat(8, 16).to(dtype)
    layer = Linear.from_weight(values, weight_scale=0.5, input_rounding=rounding)
    x = torch.ones(2, 64, device=device)
    x[0, 0] = 1e6
    torch.save(layer, file := io.BytesIO())
    fresh = Linear(64, 8, bias=False, device=device)
    fresh.load_state_dict(layer.state_dict())
    for one in (
        layer,
        fresh,
        torch.load(io.BytesIO(file.getvalue()), weights_only=False),
        copy.deepcopy(layer).bfloat16(),
    ):
        assert (one(x.to(one.weight.dtype)) == (16 if rounding == "none" else 0)).all()
        assert one.unpack().values.dtype == dtype


def test_8_bit_weights_need_a_scale_for_the_layer_or_each_row():
    values = integers(4, 8, dtype=torch.int8)
    with pytest.raises(sievemm.InputError, match="need a weight_scale"):
        Linear.from_weight(values)
    with pytest.raises(sievemm.InputError, match=r"weight_scale is \(4, 2\)"):
        Linear.from_weight(values, weight_scale=torch.ones(4, 2))


def test_it_is_an_nn_linear():
    assert isinstance(pair()[1], nn.Linear)
    assert "in_features=128, out_features=48, bias=True, f16, layout=" in repr(pair()[1])
