import gc

import numpy as np
import pytest

from optimumai import cuda
from optimumai.kernels import KernelError, launch
from optimumai.kernels.runtime.device import Device, InvalidPointer, OutOfMemory
from tests.kernels.ir.handmade import U8, Handmade, T, array, load, pointer, store
from tests.support import findings_of

BYTES, OUT = array("p", U8), array("out")


def reader(offset):
    return Handmade([BYTES, OUT], store(OUT, T, load(pointer(BYTES, offset), T)))


def test_addresses_are_aligned_repeatable_and_never_used_again():
    def addresses():
        device = Device()
        first = device.malloc(100)
        device.free(first)
        return first, device.malloc(100), device.malloc(0), device.malloc(256)

    assert addresses() == addresses() and len(set(addresses())) == 4
    assert not any(address % 256 for address in addresses())


def test_an_allocation_keeps_its_contents_and_its_unwritten_cells_across_launches(engine):
    device, out = Device(), np.zeros(4, np.float32)
    allocation, offset = device.follow(device.malloc(32) + 8)
    fill = Handmade([BYTES, OUT], store(pointer(BYTES, offset), T, load(OUT, T)))
    launch(fill, 1, 4, (allocation, np.arange(4, dtype=np.float32)), engine=engine)
    assert not findings_of(reader(offset), 1, 4, allocation, out, engine=engine) and out.tolist() == [
        0,
        1,
        2,
        3,
    ]
    (found,) = findings_of(reader(offset + 4), 1, 4, allocation, out, engine=engine)
    assert (found.code, found.thread) == ("unwritten_cell", 3)


def test_null_and_freed_pointers_are_findings(engine):
    device = Device()
    device.free(address := device.malloc(64))
    for at, code in ((0, "null_pointer"), (16, "null_pointer"), (address + 4, "use_after_free")):
        (found,) = findings_of(
            reader(0), 1, 4, device.follow(at).allocation, np.zeros(4, np.float32), engine=engine
        )
        assert (found.kind, found.code, found.count) == ("out_of_bounds", code, 4)


def test_what_cannot_be_allocated_freed_or_followed():
    device = Device()
    address = device.malloc(64)
    assert device.follow(address + 64).offset == device.bytes_in_use == 64
    with pytest.raises(InvalidPointer, match="did not come from malloc"):
        device.free(address + 4)
    device.free(address)
    assert device.bytes_in_use == 0
    with pytest.raises(InvalidPointer, match="freed already"):
        device.free(address)
    with pytest.raises(InvalidPointer, match="no simulated device array"):
        device.follow(address + 2**30)
    with pytest.raises(OutOfMemory):
        device.malloc(2**40)


def test_a_numba_pointer_outlives_its_array():
    @cuda.jit(cuda.types.void(cuda.types.CPointer(cuda.float32)))
    def clear(p):
        p[0] = 0

    kept = cuda.to_device(np.ones(4, np.float32))
    address = kept[1:].device_ctypes_pointer.value
    clear[1, 1](address)
    assert kept.copy_to_host().tolist() == [1, 0, 1, 1]
    del kept
    cuda.jit(lambda: None)[1, 1]()  # the last run holds its arguments
    clear.last_run = None
    gc.collect()
    with pytest.raises(KernelError) as caught:
        clear[1, 1](address)
    assert [found.code for found in caught.value.findings] == ["use_after_free"]


def test_a_device_forgets_the_arrays_that_have_gone():
    device = Device()
    arrays = [device.allocate((4,), U8) for _ in range(100)]
    addresses = list(map(device.address_of, arrays))
    del arrays
    assert device.bytes_in_use == 0 and not device._starts
    assert device.address_of(device.allocate((4,), U8)) > max(addresses)


@pytest.mark.parametrize("make", [cuda.managed_array, cuda.mapped_array])
def test_memory_that_the_host_shares_has_one_address(make):
    shared = make(4)
    assert shared[1:].device_ctypes_pointer.value == shared.ctypes.data + 8
    cuda.from_cuda_array_interface(shared[1:].__cuda_array_interface__)[0] = 5
    assert shared.tolist() == [0, 5, 0, 0]
