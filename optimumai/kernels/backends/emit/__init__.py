"""From the IR to source code for a GPU.

IR ──lowering──> LoweredProgram ──ranges, narrowing──> LoweredProgram ──cuda_c──> CUDA C++
                                                                      └─numba_python──> Numba CUDA
"""
