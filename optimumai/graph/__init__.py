"""A small tensor compiler: `tracing` records a graph (`ir`), `generation` writes its kernels, `running` launches them.

The operators here work on traced arrays, and on real ones too.
"""

from optimumai.graph.compiler import Compiled as Compiled
from optimumai.graph.compiler import compile as compile
from optimumai.graph.compiler import eager
from optimumai.graph.errors import GraphError as GraphError
from optimumai.graph.generation.kernels import GeneratedKernel as GeneratedKernel
from optimumai.graph.running.program import Program as Program
from optimumai.graph.running.program import recording as recording
from optimumai.graph.tracing import layers, operators, views
from optimumai.graph.tracing.quantization import Quantized as Quantized
from optimumai.graph.tracing.quantization import quantize as quantize

erf, exp, log, rsqrt, sigmoid, silu, sqrt, tanh = (
    eager(operators.ELEMENTWISE[name]) for name in "erf exp log rsqrt sigmoid silu sqrt tanh".split()
)
matmul = eager(operators.matmul)

concat = eager(views.concat)
flatten = eager(views.flatten)
reshape = eager(views.reshape)
transpose = eager(views.transpose)

relu = eager(layers.relu)
gelu = eager(layers.gelu)
softmax = eager(layers.softmax)
log_softmax = eager(layers.log_softmax)
linear = eager(layers.linear)
conv2d = eager(layers.conv2d)
layer_norm = eager(layers.layer_norm)
batch_norm = eager(layers.batch_norm)
max_pool2d = eager(layers.max_pool2d)
avg_pool2d = eager(layers.avg_pool2d)
adaptive_max_pool2d = eager(layers.adaptive_max_pool2d)
adaptive_avg_pool2d = eager(layers.adaptive_avg_pool2d)
attention = scaled_dot_product_attention = eager(layers.attention)
multi_head_attention = eager(layers.multi_head_attention)
