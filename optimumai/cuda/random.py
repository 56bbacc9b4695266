"""`numba.cuda.random`: a xoroshiro128+ generator for each thread, giving the same streams as Numba's.

The algorithms are Blackman and Vigna's xoroshiro128+ (the 2016 constants: 55, 14, 36) and SplitMix64.
The `xoroshiro128p_*` functions work in kernels, and on the host with a NumPy array of states.
"""

from __future__ import annotations

import math
import operator
from functools import cache
from typing import Any

import numpy as np

from optimumai.cuda.api import device_array
from optimumai.cuda.cudadrv.devicearray import DeviceNDArray
from optimumai.cuda.cudadrv.driver import StreamLike
from optimumai.cuda.standin import HostFunction
from optimumai.cuda.unsupported import refuse_other_names
from optimumai.kernels.frontends.python.numba.types import float32, float64, from_dtype, uint64

xoroshiro128p_dtype = np.dtype([("s0", np.uint64), ("s1", np.uint64)], align=True)
xoroshiro128p_type = from_dtype(xoroshiro128p_dtype)

# The polynomial whose set bits say which of the next 128 states add up to the state 2**64 steps ahead.
JUMP = 0xD86B048B86AA9922_BEAC0467EBA5FACB
LAST_BIT = 2.0**-53  # of a float64 in [0, 1)
TWO_PI = 2 * math.pi


class _Generator(HostFunction):
    def __call__(self, *args: object, **kwargs: object) -> Any:
        with np.errstate(over="ignore"):  # sums are meant to wrap
            return super().__call__(*args, **kwargs)


@_Generator
def _step(s0: np.uint64, s1: np.uint64) -> tuple[np.uint64, np.uint64]:
    mixed = s0 ^ s1
    rotated = (s0 << uint64(55)) | (s0 >> uint64(9))
    return rotated ^ mixed ^ (mixed << uint64(14)), (mixed << uint64(36)) | (mixed >> uint64(28))


@_Generator
def xoroshiro128p_next(states: np.ndarray, index: int) -> np.uint64:
    """The next 64 random bits of generator `index`."""
    s0, s1 = states[index]["s0"], states[index]["s1"]
    states[index]["s0"], states[index]["s1"] = _step(s0, s1)
    return s0 + s1


@_Generator
def xoroshiro128p_uniform_float64(states: np.ndarray, index: int) -> float:
    """A number in [0, 1), from the top 53 bits."""
    return float64(xoroshiro128p_next(states, index) >> uint64(11)) * LAST_BIT


@_Generator
def xoroshiro128p_uniform_float32(states: np.ndarray, index: int) -> float:
    """The float64 number, rounded. As in Numba, one draw in 2**25 rounds up to 1."""
    return float32(xoroshiro128p_next(states, index) >> uint64(11)) * float32(LAST_BIT)


@_Generator
def xoroshiro128p_normal_float32(states: np.ndarray, index: int) -> float:
    """A standard normal number by the Box-Muller transform, which takes two draws."""
    radius = math.sqrt(float32(-2) * math.log(xoroshiro128p_uniform_float32(states, index)))
    return float32(radius * math.cos(float32(TWO_PI) * xoroshiro128p_uniform_float32(states, index)))


@_Generator
def xoroshiro128p_normal_float64(states: np.ndarray, index: int) -> float:
    """The same in float64. Numba starts from two float32 draws here too."""
    radius = math.sqrt(float64(-2) * math.log(xoroshiro128p_uniform_float32(states, index)))
    return radius * math.cos(float64(TWO_PI) * xoroshiro128p_uniform_float32(states, index))


def create_xoroshiro128p_states(
    n: int, seed: int, subsequence_start: int = 0, stream: StreamLike = 0
) -> DeviceNDArray:
    """A device array of `n` generators, 2**64 steps apart in one sequence."""
    states = device_array(n, xoroshiro128p_dtype, stream=stream)
    init_xoroshiro128p_states(states, seed, subsequence_start, stream)
    return states


def init_xoroshiro128p_states(
    states: DeviceNDArray, seed: int, subsequence_start: int = 0, stream: StreamLike = 0
) -> None:
    """Seed a device array of generators. The first is `subsequence_start` jumps into the sequence."""
    if (start := operator.index(subsequence_start)) < 0:
        raise ValueError(f"subsequence_start cannot be negative, and is {start}")
    words = np.empty((len(states), 2), "<u8")
    words[:1] = _split_mix(int(seed))
    for bit in range(start.bit_length()):
        if start >> bit & 1:
            words[:1] = _jump(words[:1], bit)
    for bit in range(max(len(words) - 1, 0).bit_length()):  # each round doubles the states that are ready
        due = words[1 << bit : 2 << bit]
        due[...] = _jump(words[: len(due)], bit)
    states.copy_to_device(words.view(xoroshiro128p_dtype)[:, 0], stream=stream)


def _split_mix(seed: int) -> int:
    value = (seed + 0x9E3779B97F4A7C15) % 2**64
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        value = (value ^ value >> shift) * factor % 2**64
    return value ^ value >> 31


def _jump(words: np.ndarray, doublings: int) -> np.ndarray:
    """These states, 2**doublings jumps on.

    A step only shifts and XORs, so any number of jumps is linear in the state's 128 bits: the result is the
    XOR of the results for each of its 16 bytes alone, which are looked up.
    """
    result = np.zeros_like(words)
    for table, byte in zip(_jump_tables(doublings), words.view(np.uint8).T, strict=True):
        result ^= table.take(byte, axis=0)
    return result


@cache
def _jump_tables(doublings: int) -> np.ndarray:
    """[position, value] is where the state with only that byte set lands."""
    single_bits = np.packbits(np.eye(128, dtype=np.uint8), axis=1, bitorder="little").view("<u8")
    if doublings:
        landed = _jump(_jump(single_bits, doublings - 1), doublings - 1)
    else:
        landed, state = np.zeros_like(single_bits), tuple(single_bits.T)
        for bit in range(128):
            if JUMP >> bit & 1:
                landed ^= np.stack(state, axis=1)
            state = _step(*state)
    tables = np.zeros((16, 256, 2), "<u8")
    for bit in range(8):
        tables[:, 1 << bit : 2 << bit] = tables[:, : 1 << bit] ^ landed[bit::8, None]
    return tables


__getattr__ = refuse_other_names(globals())
