"""Tensors and tensor lists: their memory, and their streams."""

import ctypes
import gc

import numpy as np
import pytest
import torch

from torchdali import fn, pipeline_def, types
from torchdali.tensors import TensorCPU, TensorGPU, TensorListCPU


def test_tensors_share_memory(where):
    data = np.arange(12, dtype=np.float32).reshape(2, 2, 3)
    (batch,) = pipeline_def(lambda: fn.external_source(lambda: data, device=where))(
        batch_size=2
    ).run()
    whole, sample = torch.from_dlpack(batch.as_tensor()), batch[1]
    by_interface = (
        torch.as_tensor(sample, device="cuda")
        if where == "gpu"
        else torch.from_numpy(np.asarray(sample))
    )
    assert (whole.data_ptr(), by_interface.data_ptr()) == (batch.data_ptr(), batch.data_ptr() + 24)
    target = torch.zeros_like(whole)
    batch.copy_to_external(ctypes.c_void_p(target.data_ptr()))
    assert batch.stream is None
    with pytest.raises(ValueError, match="cannot be empty"):
        batch.set_order(None)
    del batch, whole
    gc.collect()
    assert target.tolist() == data.tolist()
    assert by_interface.tolist() == data[1].tolist()


def test_tensors_of_your_own():
    batch = TensorListCPU([TensorCPU(np.zeros((2, k)), "HW") for k in (1, 2)])
    assert (batch.shape(), batch.layout(), batch.dtype) == ([(2, 1), (2, 2)], "HW", types.FLOAT64)
    assert (
        pipeline_def(lambda: fn.external_source(name="x"))(batch_size=2).run(x=batch)[0].layout()
        == "HW"
    )


@pytest.mark.gpu
def test_storage_moves_between_orders_by_events():
    writer, reader = torch.cuda.Stream(), torch.cuda.Stream()
    data = torch.zeros(8, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(writer):
        torch.cuda._sleep(200_000_000)
        tensor = TensorGPU(data.add_(1), stream=writer)
    tensor.set_order(reader)
    with torch.cuda.stream(reader):
        assert (tensor.stream, data.sum().item()) == (reader, 8)
    tensor.set_order("host")
    assert tensor.stream is None
