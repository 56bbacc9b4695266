import pytest

from optimumai import graph

torch = pytest.importorskip("torch")
from optimumai.graph import pytorch  # noqa: E402 - needs torch
from optimumai.graph.pytorch.aten import ATEN  # noqa: E402 - needs torch
from tests.graph.models import MODELS, Example  # noqa: E402 - needs torch

nn, functional = torch.nn, torch.nn.functional


@pytest.fixture
def compile():
    torch.compiler.reset()
    torch.manual_seed(0)
    return lambda model, **options: torch.compile(model, backend=pytorch.backend, **options)


def device_of(backend):
    return "cpu" if backend == "sim" else "cuda"


@pytest.mark.parametrize(("name", "launches"), list(zip(MODELS, [2, 5, 7], strict=True)))
def test_a_model_is_within_the_graders_tolerance(compile, name, launches, backend):
    example, device = Example(name), device_of(backend)
    with torch.no_grad(), graph.recording() as programs:
        output = compile(example.model.to(device))(example.x.to(device))
    assert example.judge(output).passed
    assert not example.judge(output * 1.0001).passed
    (program,) = programs
    assert len(program.kernels) == launches and program.findings == []


def assorted(x):
    y = functional.pad(x, (1, 2))[..., :6] * torch.arange(6, device=x.device) + torch.ones_like(x)
    y.masked_fill_(x > 1, 0.5)
    return torch.cat(
        [y.var(-1, keepdim=True), y.mean(-1, keepdim=True), functional.leaky_relu(y).clamp(max=2)], -1
    )


class Masked(nn.Module):
    def __init__(self):
        super().__init__()
        self.attend = nn.MultiheadAttention(16, 2, batch_first=True)
        self.layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True, norm_first=True)

    def forward(self, x):
        padding = (x[..., 0] > 0) & (torch.arange(5, device=x.device) > 0)
        x = self.attend(x, x, x, key_padding_mask=padding, need_weights=False)[0]
        return self.layer(x, src_key_padding_mask=padding)


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: nn.TransformerEncoderLayer(16, 2, 32, batch_first=True).eval(), (2, 5, 16)),
        (lambda: nn.Sequential(nn.Conv1d(4, 4, 3), nn.GroupNorm(2, 4), nn.ReLU6(), nn.Softmax(1)), (2, 4, 9)),
        (
            lambda: nn.Sequential(nn.AvgPool2d(3, 2, 1, count_include_pad=False), nn.AdaptiveAvgPool2d(3)),
            (1, 2, 9, 9),
        ),
        (lambda: Masked().eval(), (2, 5, 16)),
        (lambda: assorted, (3, 6)),
    ],
)
def test_other_modules_equal_eager(compile, make, shape, backend):
    model, x = make(), torch.randn(shape)
    with torch.no_grad():
        expected = model(x)
        if isinstance(model, nn.Module):
            model.to(device_of(backend))
        torch.testing.assert_close(compile(model)(x.to(device_of(backend))).cpu(), expected)


def test_new_shapes_and_new_weights_are_seen_and_training_is_refused(compile):
    model = nn.Linear(4, 3)
    compiled = compile(model)
    for batch in (2, 3, 5):
        x = torch.randn(batch, 4)
        model.weight.data += 1
        torch.testing.assert_close(compiled(x), model(x))
    with pytest.raises(graph.GraphError, match="inference"):
        compiled(x).sum().backward()


def test_a_number_may_change_from_call_to_call(compile):
    scaled = compile(lambda x, by: x * (by + 1))
    assert [scaled(torch.ones(1), by).item() for by in (0.5, 1.5, 2.5)] == [1.5, 2.5, 3.5]


def test_every_missing_operator_is_named(compile):
    with pytest.raises(graph.GraphError, match="aten.cumsum.*aten.sort") as caught:
        compile(lambda x: x.sort().values.cumsum(0))(torch.ones(3))
    assert caught.value.file == __file__


def test_work_that_pytorch_keeps_for_itself_is_reported(compile):
    def function(x):
        y = x + 1
        return y * 2 if y.sum() > 0 else y

    with pytest.warns(UserWarning, match="statistics leave that part out"):
        assert compile(function)(torch.ones(3)).tolist() == [4, 4, 4]


def test_the_backend_is_registered_by_name():
    assert torch.compile(torch.relu, backend="optimumai")(torch.tensor([-1.0, 2.0])).tolist() == [0, 2]


@pytest.mark.parametrize("kind", ["flash_attention", "efficient_attention", "cudnn_attention"])
def test_the_attention_operators_of_a_gpu_take_their_arguments_in_pytorchs_order(kind):
    q, k, v, bias = torch.randn(4, 1, 2, 8, 8)
    name = f"_scaled_dot_product_{kind}"
    given = {"query": q, "key": k, "value": v, "attn_bias": bias, "dropout_p": 0.0, "is_causal": True}
    schema = getattr(torch.ops.aten, name).default._schema
    args = [given.get(it.name, False) for it in schema.arguments if not it.kwarg_only]
    (found,) = graph.compile(ATEN[name])(*args, scale=0.5)
    mask = None if kind == "flash_attention" else bias
    torch.testing.assert_close(found, graph.attention(q, k, v, mask, causal=True, scale=0.5))
