import numpy as np
import pytest
import sievemm
from samples import integers, pruned


def test_a_weight_lives_in_a_numpy_array():
    dense, x = pruned(70, 300), integers(3, 300)
    buffer = sievemm.to_buffer(sievemm.pack(dense))
    assert (buffer.dtype, buffer.ndim) == (np.uint8, 1)
    np.testing.assert_array_equal(sievemm.matmul(sievemm.from_buffer(buffer), x), x @ dense.T)
    with pytest.raises(sievemm.InputError, match="ends before"):
        sievemm.from_buffer(buffer[:500])
    with pytest.raises(sievemm.InputError, match="vector of u8"):
        sievemm.from_buffer(dense)


@pytest.mark.parametrize("weight_format", [None, "int4"])
def test_a_weight_lives_in_a_pytorch_tensor(device, weight_format):
    torch = pytest.importorskip("torch")
    dense, x = (torch.from_numpy(pruned(*shape)).half().to(device) for shape in ((512, 2048), (3, 2048)))
    first = sievemm.pack(sievemm.quantize(dense, weight_format) if weight_format else dense)
    y, buffer = sievemm.matmul(first, x), sievemm.to_buffer(first, like=x).clone()
    before = torch.cuda.memory_allocated() if dense.is_cuda else 0
    w = sievemm.from_buffer(buffer)
    assert (torch.cuda.memory_allocated() if dense.is_cuda else 0) == before
    assert (buffer.device, w.layout, w.format, w.nbytes) == (x.device, first.layout, weight_format, first.nbytes)
    del first, buffer
    assert sievemm.matmul(w, x).equal(y)
