"""What ONNX's node tests of Attention leave out: precision, symbols and refusals."""

import math

import numpy as np
import onnx
import pytest
import torch
import torch.nn.functional as F

import warpfold
from onnx_models import make_node_model, parse, relative_error, run
from warpfold._compiler import emit


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).normal(size=shape).astype(dtype)


def attend(*inputs, **options):
    """Returns PyTorch's result in f64."""
    tensors = (torch.from_numpy(x).double() for x in inputs)
    return F.scaled_dot_product_attention(*tensors, enable_gqa=True, **options).numpy()


def test_scores_past_f16_do_not_overflow(runner):
    q, k, v = (normal(2, n, 5, 16, dtype=np.float16) for n in (4, 2, 2))
    inputs = q * 200, k * 200, v
    model = make_node_model("Attention", inputs, 23, scale=1e-5)
    (y,) = run(runner, model, inputs[0])
    assert relative_error(y, attend(*inputs, scale=1e-5).astype(np.float16)) < 2e-3


@pytest.mark.parametrize("is_boolean", [True, False])
def test_a_hidden_row_gives_zeros(runner, is_boolean):
    q, k, v = normal(2, 4, 3, 8), normal(2, 2, 5, 8), normal(2, 2, 5, 4)
    visible = normal(4, 3, 5) > -0.5
    visible[1, 2] = False
    bias = np.where(visible, 0, -math.inf).astype(np.float32)
    model = make_node_model("Attention", [q, k, v, visible if is_boolean else bias], 23)
    (y,) = run(runner, model, q)
    assert not y[:, 1, 2].any()
    assert relative_error(y, attend(q, k, v, bias).astype(np.float32)) < 1e-5


def test_one_module_serves_any_lengths_of_the_past(runner):
    model = parse(
        """g (float[N, 4, L, 8] q, float[N, 2, L, 8] k, float[N, 2, P, 8] past)
            => (float[?, ?, ?, ?] y) {
          y = Attention<is_causal = 1>(q, k, k, "", past, past)
        }""",
        opset=23,
    )
    bounds = {"N": "1..4", "L": "1..40", "P": "1..70"}
    source = model.SerializeToString()
    module = warpfold.compile(source, shapes=bounds, target=runner.target)
    for n, length, past in (1, 1, 70), (3, 17, 2):
        inputs = normal(n, 4, length, 8), normal(n, 2, length, 8), normal(n, 2, past, 8)
        y = module(*(torch.from_numpy(x).to(runner.device) for x in inputs))
        keys = np.concatenate(inputs[:0:-1], 2)
        visible = torch.ones(length, past + length, dtype=torch.bool).tril(past)
        expected = attend(inputs[0], keys, keys, attn_mask=visible)
        assert relative_error(y.cpu().numpy(), expected.astype(np.float32)) < 1e-5


Q, K, FLAT = normal(2, 4, 3, 8), normal(2, 2, 5, 8), normal(2, 3, 32)
LENGTHS = np.array([2, 3])


@pytest.mark.parametrize(
    ("inputs", "attributes", "message"),
    [
        ([Q[0, 0], K, K], {}, "input 0 must hold floats, with 3 or 4 axes"),
        ([FLAT] * 3, {}, "the attribute 'q_num_heads' is missing"),
        ([FLAT] * 3, {"q_num_heads": 5}, "5 heads do not divide a hidden size of 32"),
        ([Q, K, K], {"q_num_heads": 2}, "'q_num_heads' is not the 4 heads"),
        ([Q[:, :3], K, K], {}, "2 heads of keys do not divide 3 heads of queries"),
        ([Q, K[..., :4], K], {}, "differ in their batch or their width"),
        ([Q, K, K[:, :, :4]], {}, "differ in more than their width"),
        ([Q, K, K, normal(2, 3, 5)], {}, "does not broadcast to the scores"),
        ([Q, K, K, normal(3, 6)], {}, "does not broadcast to the scores"),
        ([Q, K, K, None, K], {}, "must come together"),
        ([Q, K, K, None, K, K, LENGTHS], {}, "cannot go with 'past_key'"),
        ([Q, K, K, None, None, None, LENGTHS[:1]], {}, "an int64 for each sample"),
        ([Q, K, K], {"left_window_size": -2}, "must be at least -1"),
        ([Q, K, K], {"qk_matmul_output_mode": 4}, "must be from 0 to 3"),
        ([Q, K, K], {"softmax_precision": onnx.TensorProto.STRING}, "string"),
    ],
)
def test_a_bad_node_is_refused(inputs, attributes, message):
    model = make_node_model("Attention", inputs, 25, **attributes)
    with pytest.raises(warpfold.Error, match=f"(?i)Attention: .*{message}"):
        emit(model.SerializeToString(), emit="wf")
