"""The layers in compiled and exported graphs."""

import io

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

import alista_fast as af
from tests.in_torch.layers import ALL, Layer, layers, results, signals
from tests.models.table import dictionary

OPERATORS = sorted(
    name.removeprefix("alista_fast::")
    for name in torch._C._dispatch_get_all_op_names()
    if name.startswith("alista_fast::")
    and name.split("::")[1] not in ("lasso_backward", "repeat_backward")
)  # Those two only say that there is no gradient.
ANY_BATCH = ({0: torch.export.Dim("batch")},)


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


@pytest.fixture(scope="module")
def recorded_calls():
    calls = {}

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            if op.namespace == "alista_fast":
                calls.setdefault(op._opname, args)
            return op(*args, **(kwargs or {}))

    for way in ALL:
        if way.name in ("alista", "solve-adaptive", "lasso-fused", "op-conv"):
            layer = Layer(way)
            with Recorder():
                results(layer, signals(3), layer.parameters())
    with Recorder():
        results(lambda b: torch.ops.alista_fast.matmul(b, b.T)[0], signals(3))
        results(lambda b: torch.ops.alista_fast.minus_product(b, b.T @ b, 2 * b)[0], signals(3))
    return calls


@pytest.mark.parametrize("name", OPERATORS)
def test_opcheck(name, recorded_calls):
    has_gradient = f"{name}_backward" in OPERATORS

    def leaf(t):
        return t.detach().requires_grad_(has_gradient and t.requires_grad)

    arguments = tree_map_only(torch.Tensor, leaf, recorded_calls[name])
    torch.library.opcheck(getattr(torch.ops.alista_fast, name).default, arguments)


@layers()
def test_compile_with_a_changing_batch_size(way):
    layer, counter = Layer(way), CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(layer, fullgraph=True, backend=counter)
    for batch in (5, 3, 9):
        b = signals(batch).requires_grad_()
        torch._dynamo.maybe_mark_dynamic(b, 0)
        x = compiled(b)
        inputs = [b, *layer.parameters()]
        found = (
            torch.autograd.grad(x.sin().sum(), inputs, materialize_grads=True)
            if x.requires_grad
            else ()
        )
        assert_close((x, found), results(layer, b, inputs[1:]), rtol=1e-4, atol=1e-4)
    assert counter.frame_count == 1


@pytest.mark.backends("fastest", "cuda")
def test_inductor(backend):
    # With atoms of norm 1 the graph is our operators alone, so no time goes to a C++ compiler.
    D = torch.nn.functional.normalize(dictionary(), dim=0)
    model = af.AdaptiveALISTA(D.to(backend.device), 2)
    compiled = torch.compile(model, fullgraph=True, options={"cpp.vec_isa_ok": False})
    for batch in (5, 3, 1):
        b = signals(batch).to(backend.device)
        assert_close(*(results(f, b, list(model.parameters())) for f in (compiled, model)))


@layers("alista")
@torch.no_grad()
def test_a_compiled_model_sees_a_state_that_is_loaded_later(way):
    layer, b = Layer(way), signals(3)
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    before, state = compiled(b), layer.state_dict()
    state["decode.dictionary._D"].neg_()
    layer.load_state_dict(state)
    assert_close(compiled(b), -before)


@layers()
def test_export(way):
    layer = Layer(way)
    exported = torch.export.export(layer, (signals(3),), dynamic_shapes=ANY_BATCH).module()
    assert_close(results(exported, signals(7)), results(layer, signals(7)), rtol=1e-4, atol=1e-4)


@layers("alista")
def test_an_exported_model_is_saved_and_loaded(way):
    layer, file = Layer(way), io.BytesIO()
    torch.export.save(torch.export.export(layer, (signals(3),), dynamic_shapes=ANY_BATCH), file)
    assert_close(torch.export.load(file).module()(signals(5)), layer(signals(5)))


@layers("alista", "adaptive-stages", "adaptive-groups", "lista", "robust", "conv")
def test_onnx(way):
    runtime = pytest.importorskip("onnxruntime")
    layer = Layer(way).eval()
    program = torch.onnx.export(layer, (signals(3),), dynamic_shapes=ANY_BATCH, verbose=False)
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    session = runtime.InferenceSession(
        program.model_proto.SerializeToString(), options, ["CPUExecutionProvider"]
    )
    b = signals(7)
    (found,) = session.run(None, {"b": b.numpy()})
    assert_close(torch.from_numpy(found), layer(b), rtol=1e-4, atol=1e-5)
