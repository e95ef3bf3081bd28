"""Each ONNX op alone, against ONNX Runtime, with fixed and with symbolic sizes."""

import re
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, defs, helper, numpy_helper

import ingot
from onnx_graphs import assert_matches, make_model, onnxruntime_results, tensor_info
from onnx_node_cases import all_cases
from test_driver import succeeds

rng = np.random.default_rng(0)
INT64 = np.iinfo(np.int64)
SPECIAL = np.array([-np.inf, -2.5, -0.5, 0, 0.5, 1.5, np.inf, np.nan], np.float32)


class Const:
    """An input that is an initialiser. Lists and Python integers are int64."""

    def __init__(self, values, dtype=None):
        self.values = np.asarray(values, dtype)


def real(*dims, dtype=np.float32):
    return rng.standard_normal(dims).astype(dtype)


def positive(*dims):
    return np.abs(real(*dims)) + 0.5


def whole(*dims, low=-9, high=9, dtype=np.int32):
    return rng.integers(low, high, dims).astype(dtype)


def truth(*dims):
    return rng.random(dims) < 0.5


def weights(*dims):
    return Const(real(*dims))


def case(op, *inputs, opset=18, outputs=1, symbolic=True, **attributes):
    return pytest.param(op, inputs, opset, outputs, symbolic, attributes, id=op)


def fill(value, dtype):
    return numpy_helper.from_array(np.array([value], dtype))


ELEMENTWISE = [
    *(case(op, real(3, 5)) for op in ["Abs", "Neg", "Exp", "Sin", "Cos", "Tanh", "Erf", "Sigmoid", "HardSwish"]),
    *(case(op, positive(3, 5)) for op in ["Log", "Sqrt", "Reciprocal", "Identity"]),
    *(case(op, SPECIAL) for op in ["Floor", "Ceil", "Round", "IsNaN", "IsInf"]),
    *(case(op, SPECIAL[:-1]) for op in ["Relu", "Sign"]),
    *(case(op, real(2, 1, 5), positive(3, 1)) for op in ["Add", "Sub", "Mul", "Div"]),
    *(case(op, real(2, 5), real(5), real(3, 1, 1)) for op in ["Min", "Max", "Sum", "Mean"]),
    *(case(op, SPECIAL, SPECIAL[:, None]) for op in ["Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual"]),
    *(case(op, whole(20), whole(4, 1)) for op in ["LessOrEqual", "GreaterOrEqual"]),
    *(case(op, whole(20), whole(4, 1)) for op in ["BitwiseAnd", "BitwiseOr", "BitwiseXor"]),
    *(case(op, truth(9), truth(4, 1)) for op in ["And", "Or", "Xor"]),
    *(case(op, whole(20), np.array([[-4], [3]], np.int32)) for op in ["Div", "Mod"]),
    case("Mod", real(9) * 5, positive(9), fmod=1),
    case("Not", truth(9)),
    case("BitwiseNot", whole(9, low=0, dtype=np.uint8)),
    case("IsInf", SPECIAL, detect_negative=0),
    case("Where", truth(3, 1), real(4), real()),
    case("Pow", positive(3, 4), real(4)),
    case("Pow", real(9), Const(3)),
    case("Pow", whole(9), Const(3)),
    case("Clip", real(9), Const(-0.5, np.float32), np.float32(0.25)),
    case("Clip", whole(9), None, Const(2, np.int32)),
    case("LeakyRelu", real(9), alpha=0.3),
    case("PRelu", real(2, 3, 4), weights(3, 1)),
    case("HardSigmoid", real(20) * 3, alpha=0.3, beta=0.4),
    case("Gelu", real(20), opset=20),
    case("Gelu", real(20), opset=20, approximate="tanh"),
    case("Swish", real(20), opset=24, alpha=1.5),
    case("Cast", real(9) * 9, to=TensorProto.INT64),
    case("Cast", SPECIAL, to=TensorProto.BOOL),
    case("Cast", real(9), to=TensorProto.FLOAT16),
    case("CastLike", whole(9), real(1)),
    case("Dropout", real(9), Const(0.5, np.float32), Const(False)),
]

VIEWS = [
    case("Reshape", real(2, 3, 4), Const([0, -1, 2])),
    case("Reshape", real(0, 3), Const([3, 0]), allowzero=1),
    case("Flatten", real(2, 3, 4), axis=-1),
    case("Squeeze", real(2, 1, 3, 1)),
    case("Squeeze", real(2, 1, 3, 1), opset=11, axes=[-1]),
    case("Unsqueeze", real(2, 3), Const([-1, 0])),
    case("Unsqueeze", real(2, 3), opset=11, axes=[1]),
    case("Transpose", real(2, 3, 4)),
    case("Transpose", real(2, 3, 4), perm=[1, 2, 0]),
    case("Concat", real(2, 3), real(2, 0), real(2, 4), axis=-1),
    case("Slice", real(5, 6), Const([1, -4]), Const([INT64.max, -1])),
    case("Slice", real(5, 6), Const([-1]), Const([INT64.min]), Const([1]), Const([-2])),
    case("Split", real(2, 7), Const([2, 0, 5]), outputs=3, axis=1),
    case("Split", real(7, 2), outputs=3, num_outputs=3),
    case("Split", real(6, 2), outputs=2, opset=11),
    case("Split", real(6, 2), outputs=2, opset=11, split=[1, 5]),
    case("Expand", real(3, 1), Const([2, 1, 4])),
    case("Tile", real(2, 3), Const([3, 2])),
    case("Pad", real(3, 4), Const([1, -1, 0, 2]), Const(1.5, np.float32)),
    case("Pad", real(3, 4), Const([1, 2]), None, Const([-1])),
    case("Pad", whole(3, 4), Const([1, 0, 0, 2]), np.int32(7)),
    case("Gather", real(3, 4, 2), whole(2, 5, low=-4, high=4), axis=1),
    case("Gather", real(3, 4), Const(-1)),
    case("GatherElements", real(3, 4), whole(2, 6, low=-4, high=4), axis=1),
    case("GatherND", real(3, 4, 2), Const([[2, -1], [0, 1]])),
    case("GatherND", real(2, 4, 3), whole(2, 5, 1, low=0, high=4, dtype=np.int64), batch_dims=1),
    case("Trilu", real(2, 4, 5)),
    case("Trilu", real(4, 5), np.int64(-1), upper=0),
]

CONSTANTS = [
    case("Constant", value=fill(3, np.float16)),
    case("Constant", value_float=1.5),
    case("Constant", value_ints=[1, INT64.max]),
    case("ConstantOfShape", Const([20, 30]), value=fill(7, np.int32)),
    case("ConstantOfShape", Const([2, 0])),
    case("Shape", real(2, 3, 4), start=-2, end=9),
    case("Size", real(2, 3, 4)),
    case("Range", Const(900), Const(-3), Const(-2)),
    case("Range", Const(0.5, np.float32), Const(2, np.float32), Const(0.25, np.float32)),
]

REDUCE = ["ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd", "ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceSum"]
REDUCTIONS = [
    *(case(op, real(2, 3, 4), Const([0, -1]), keepdims=0) for op in REDUCE),
    case("ReduceSum", real(2, 3), opset=11, axes=[1]),
    case("ReduceSum", real(2, 3), opset=13, noop_with_empty_axes=1),
    case("ReduceSum", real(2, 0), Const([1])),
    case("ReduceMean", real(2, 3), opset=17, keepdims=0),
    case("ReduceMax", whole(2, 3), opset=17, axes=[0]),
    case("ArgMax", whole(3, 30), axis=1, keepdims=0),
    case("ArgMin", whole(30, 3), select_last_index=1),
    case("Softmax", real(2, 3, 4)),
    case("Softmax", real(2, 3, 4), axis=1),
    case("Softmax", real(2, 3, 4), opset=11),
    case("LogSoftmax", real(2, 5) * 50),
    case("LayerNormalization", real(2, 3, 8), weights(3, 8), weights(3, 8), axis=1, epsilon=0.1),
    case("LayerNormalization", real(3, 8, dtype=np.float16), real(8, dtype=np.float16)),
    case("RMSNormalization", real(3, 8), weights(8), opset=23),
    case("BatchNormalization", real(2, 3, 4), weights(3), weights(3), weights(3), Const(positive(3)), epsilon=0.1),
]

PRODUCTS = [
    case("MatMul", real(2, 1, 3, 4), real(5, 4, 6)),
    case("MatMul", real(2, 3, 4), weights(4, 5)),
    case("MatMul", real(4), real(2, 4, 3)),
    case("MatMul", real(4), real(4)),
    case("Gemm", real(4, 3), weights(5, 4), weights(5), transA=1, transB=1, alpha=0.5, beta=2.0),
    case("Gemm", real(3, 4), real(4, 5)),
    case(
        "Conv", real(2, 3, 7, 6), weights(4, 3, 3, 2), weights(4), pads=[1, 0, 2, 1], strides=[2, 1], dilations=[1, 2]
    ),
    case("Conv", real(2, 4, 9), weights(6, 2, 4), group=2, strides=[2], auto_pad="SAME_LOWER"),
    case("Conv", real(1, 3, 5, 6), weights(6, 1, 2, 3), group=3, auto_pad="SAME_UPPER"),
    case("Conv", real(1, 2, 3, 4, 5), weights(2, 2, 2, 2, 2), auto_pad="VALID"),
    case("MaxPool", real(2, 3, 7, 8), kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1], ceil_mode=1),
    case("MaxPool", real(2, 3, 9), kernel_shape=[2], dilations=[3]),
    case("AveragePool", real(2, 3, 7, 8), kernel_shape=[3, 2], strides=[2, 3], auto_pad="SAME_UPPER"),
    case("AveragePool", real(1, 2, 8), opset=19, kernel_shape=[3], strides=[2], pads=[1, 1], ceil_mode=1),
    case("AveragePool", real(1, 2, 8), opset=19, kernel_shape=[3], pads=[1, 2], count_include_pad=1),
    case("GlobalAveragePool", real(2, 3, 4, 5)),
    case("GlobalMaxPool", real(2, 3, 4)),
]


def attention(*inputs, **attributes):
    return case("Attention", *inputs, opset=23, **attributes)


def rotary(*inputs, **attributes):
    return case("RotaryEmbedding", *inputs, opset=23, **attributes)


QUERY, KEYS, VALUES = real(2, 4, 3, 8), real(2, 2, 5, 8), real(2, 2, 5, 6)
ATTENTION = [
    attention(QUERY, KEYS, VALUES, symbolic=False),
    attention(QUERY, KEYS, VALUES, real(2, 1, 3, 5), scale=0.5, softcap=2.0),
    attention(QUERY, KEYS, VALUES, np.tri(3, 5, -1, bool), scale=0.3),
    attention(QUERY, KEYS, VALUES, scale=0.3, is_causal=1),
    attention(QUERY, real(2, 2, 3, 8), real(2, 2, 3, 6), None, KEYS, VALUES, outputs=3, scale=0.3, is_causal=1),
    attention(real(2, 3, 32), real(2, 5, 16), real(2, 5, 12), q_num_heads=4, kv_num_heads=2, symbolic=False),
    rotary(QUERY, real(2, 3, 4), real(2, 3, 4)),
    rotary(real(2, 3, 32), real(2, 3, 4), real(2, 3, 4), num_heads=4, interleaved=1),
    rotary(QUERY, weights(9, 2), weights(9, 2), whole(2, 3, low=0, dtype=np.int64), rotary_embedding_dim=4),
]

LABELS = whole(6, 3, low=0, high=5, dtype=np.int64)
GROUPS_AND_LOSSES = [
    case("GroupNormalization", real(2, 6, 3, 5), real(6), real(6), num_groups=3, epsilon=0.1, opset=21),
    case("GroupNormalization", real(2, 6, 5), weights(3), weights(3), num_groups=3, symbolic=False),
    case("InstanceNormalization", real(2, 3, 4, 5), real(3), real(3), epsilon=0.01),
    *(
        case(op, real(6, 5, 3), LABELS, *class_weights, reduction=reduction, **ignored)
        for op in ["SoftmaxCrossEntropyLoss", "NegativeLogLikelihoodLoss"]
        for reduction in ["none", "sum", "mean"]
        for class_weights, ignored in [([], {}), ([positive(5)], {"ignore_index": 2})]
    ),
    case("SoftmaxCrossEntropyLoss", real(3, 5) + 500, np.array([4, -100, 0], np.int32), ignore_index=-100, outputs=2),
]


def codes(*dims, dtype=np.int8):
    return whole(*dims, low=np.iinfo(dtype).min, high=np.iinfo(dtype).max, dtype=dtype)


QUANTIZATION = [
    case("QuantizeLinear", np.arange(-300, 600, dtype=np.float32), Const(2, np.float32)),
    case("QuantizeLinear", real(2, 3, 5) * 99, positive(3), codes(3)),
    case("QuantizeLinear", real(2, 3, 5) * 99, positive(2), codes(2, dtype=np.uint16), axis=-3, opset=21),
    case("QuantizeLinear", real(2, 7, 5) * 99, positive(2, 3, 5), codes(2, 3, 5), block_size=3, opset=21),
    case("QuantizeLinear", real(3, 8) * 99, positive(3, 2), block_size=4, output_dtype=TensorProto.INT8, opset=21),
    case("DequantizeLinear", codes(2, 3, 5), positive(1)),
    case("DequantizeLinear", codes(2, 3, dtype=np.int32), positive(3)),
    case("DequantizeLinear", codes(2, 3, 5, dtype=np.uint8), positive(5), codes(5, dtype=np.uint8), axis=2),
    case("DequantizeLinear", codes(2, 7, 5), positive(2, 3, 5), codes(2, 3, 5), block_size=3, opset=21),
]

EINSUMS = [
    case("Einsum", *(real(*dims) for dims in shapes), equation=equation)
    for equation, *shapes in [
        ("bhwc,hkc->bhwk", (2, 3, 4, 5), (3, 6, 5)),
        ("ij, jk", (3, 4), (4, 5)),
        ("jb", (3, 4)),
        ("ij->", (3, 4)),
        ("i,j->ji", (3,), (4,)),
        ("i,i", (5,), (5,)),
        ("iji->ji", (3, 4, 3)),
        ("ii", (4, 4)),
        ("...ij,...jk->...ik", (2, 1, 3, 4), (1, 6, 4, 5)),
        ("i...j,jx", (2, 3, 4), (4, 5)),
        ("ab,bcx,cd,a->d", (2, 3), (3, 4, 6), (4, 5), (2,)),
        (",ij->ij", (), (2, 3)),
    ]
]

FORMULAS = [
    *(case(op, real(20) * 3) for op in ["Atan", "Sinh", "Cosh", "Softplus", "Softsign", "Mish", "Selu"]),
    *(case(op, np.tanh(real(20))) for op in ["Asin", "Acos", "Atanh", "Asinh", "Tan"]),
    *(case(op, real(20), alpha=0.7) for op in ["Elu", "Celu", "ThresholdedRelu"]),
    case("Acosh", positive(20) + 0.5),
    case("Shrink", real(20), bias=0.25, lambd=0.75),
    *(
        case("BitShift", codes(9, 1, dtype=np.uint8), np.arange(8, dtype=np.uint8), direction=to)
        for to in ["LEFT", "RIGHT"]
    ),
    case("EyeLike", real(3, 5), k=1, dtype=TensorProto.INT32),
    *(case(f"{name}Window", Const(9), periodic=0) for name in ["Hann", "Hamming", "Blackman"]),
]

IMAGE = real(2, 3, 5, 7)
SCALES = Const([1, 1, 2.5, 0.75], np.float32)
TRANSFORMS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
SAMPLING = [
    *(
        case("Resize", IMAGE, None, SCALES, opset=19, mode="linear", coordinate_transformation_mode=it)
        for it in TRANSFORMS
    ),
    case("Resize", IMAGE, None, SCALES),
    case("Resize", IMAGE, None, SCALES, mode="cubic", exclude_outside=1),
    case("Resize", IMAGE, None, None, Const([3, 2]), axes=[2, 3], mode="linear", antialias=1),
    case("Resize", whole(1, 2, 3, 4), None, None, Const([1, 2, 9, 7]), nearest_mode="floor"),
    case("Resize", real(10), None, Const([0.7], np.float32), symbolic=False),
    case("Resize", IMAGE, SCALES, opset=10),
    case("Upsample", IMAGE, opset=7, scales=[1.0, 1.0, 2.0, 1.5], mode="linear"),
    case("GridSample", IMAGE, real(2, 4, 6, 2), opset=16),
    case("GridSample", IMAGE, real(2, 4, 6, 2), opset=20, mode="nearest", padding_mode="border"),
    case("GridSample", IMAGE, real(2, 4, 6, 2), opset=20, padding_mode="reflection", align_corners=1),
    case("AffineGrid", real(2, 2, 3), Const([2, 1, 4, 5]), opset=20),
    *(case("Pad", real(4, 5), Const([3, 0, 1, 2]), opset=19, mode=mode) for mode in ["reflect", "edge", "wrap"]),
    case("Pad", real(4, 5), Const([0, -1, 0, 2]), mode="reflect"),
    case("CenterCropPad", real(4, 7), Const([7, 4])),
    *(case("DepthToSpace", real(2, 8, 3, 5), blocksize=2, mode=mode) for mode in ["DCR", "CRD"]),
    case("SpaceToDepth", real(2, 3, 4, 6), blocksize=2),
    case("OneHot", whole(3, 4, dtype=np.int64), Const(6), real(2), axis=1),
    case("ReverseSequence", real(5, 3, 2), np.array([5, 1, 3])),
]

SUMS = [
    case("ReduceLogSum", positive(2, 3), Const([1])),
    case("ReduceLogSumExp", real(2, 3, 4) * 200, Const([0, 2]), keepdims=0),
    case("CumSum", real(2, 5, 3), Const(1)),
    case("CumSum", whole(2, 700), Const(-1), exclusive=1, reverse=1),
    case("CumSum", np.array([1, 2, np.inf, 3, np.nan], np.float32), Const(0)),
    case("CumProd", real(5, 3), Const(0), opset=26),
    case("Hardmax", whole(2, 3, 4, dtype=np.float32), axis=1),
    case("LayerNormalization", real(2, 3, 8), weights(8), outputs=3),
    case("LRN", IMAGE, size=3, alpha=0.5),
    case("LpNormalization", real(3, 4), axis=0, p=1),
    case("MeanVarianceNormalization", IMAGE),
    case("LpPool", IMAGE, kernel_shape=[2, 3], strides=[2, 1], pads=[1, 0, 0, 1], p=3),
    case("GlobalLpPool", IMAGE),
    case(
        "ConvTranspose",
        IMAGE,
        weights(3, 4, 3, 4),
        weights(4),
        strides=[2, 3],
        pads=[1, 0, 2, 1],
        output_padding=[1, 0],
    ),
    case("ConvTranspose", real(2, 4, 5), weights(4, 3, 3), group=2, strides=[3], dilations=[2]),
    case("ConvTranspose", IMAGE, weights(3, 1, 3, 4), group=3, strides=[2, 2], auto_pad="SAME_UPPER"),
]


def quantized(values, scale, zero):
    return values, Const(scale, np.float32), Const(zero, values.dtype)


RESULT = Const(9, np.float32), Const(120, np.uint8)
PIXELS = codes(2, 3, 5, 6, dtype=np.uint8)
INTEGER_PRODUCTS = [
    case("DynamicQuantizeLinear", real(3, 9), outputs=3),
    case("MatMulInteger", PIXELS, codes(6, 4, dtype=np.uint8), np.uint8(7), codes(4, dtype=np.uint8)),
    case("ConvInteger", PIXELS, Const(codes(4, 3, 2, 2, dtype=np.uint8)), np.uint8(7), pads=[1, 0, 1, 1]),
    case("QLinearMatMul", *quantized(PIXELS, 0.5, 128), *quantized(codes(6, 4, dtype=np.uint8), 0.1, 99), *RESULT),
    case(
        "QLinearConv",
        *quantized(PIXELS, 0.5, 128),
        *quantized(codes(2, 3, 2, 2, dtype=np.uint8), [0.1, 0.2], [99, 99]),
        *RESULT,
        whole(2),
        symbolic=False,
    ),
]

OLD_OPSETS = [
    case("Clip", real(9), opset=7, min=-0.5),
    case("Pad", real(3, 4), opset=7, pads=[1, 0, 0, 2], value=1.5),
    case("Slice", real(5, 6), opset=9, starts=[1], ends=[-1], axes=[1]),
    case(
        "BatchNormalization", real(2, 3, 4), weights(3), weights(3), weights(3), Const(positive(3)), opset=7, spatial=1
    ),
]


def microsoft(op, *inputs, **attributes):
    return case(f"com.microsoft.{op}", *inputs, **attributes)


TOKENS = real(2, 3, 8)
IDS = whole(2, 3, low=0, high=2)
MICROSOFT = [
    *(microsoft(op, TOKENS) for op in ["Gelu", "QuickGelu"]),
    *(microsoft(op, TOKENS, weights(8)) for op in ["BiasGelu", "FastGelu"]),
    microsoft("SkipLayerNormalization", TOKENS, real(2, 3, 8), weights(8), weights(8), weights(8)),
    microsoft("SkipSimplifiedLayerNormalization", TOKENS, real(3, 8), weights(8), weights(8), epsilon=0.1),
    case("SimplifiedLayerNormalization", TOKENS, weights(8)),
    microsoft(
        "EmbedLayerNormalization",
        IDS,
        1 - IDS,
        weights(5, 8),
        weights(4, 8),
        weights(2, 8),
        weights(8),
        weights(8),
        np.tri(2, 3, dtype=np.int32),
        outputs=3,
    ),
    microsoft("FusedMatMul", TOKENS, real(2, 5, 8), transB=1, alpha=0.5),
    microsoft("FusedMatMul", TOKENS, real(3, 8, 4), transBatchA=1),
    microsoft("FusedConv", IMAGE, weights(4, 3, 2, 2), weights(4), real(2, 4, 4, 6), activation="Relu"),
    microsoft("FusedConv", IMAGE, weights(4, 3, 2, 2), activation="Clip", activation_params=[0.0, 1.5]),
]

ORDERING = [
    case("TopK", real(3, 40), Const([5]), outputs=2),
    case("TopK", whole(30, 2, dtype=np.int64), np.array([30]), axis=0, largest=0, outputs=2),
    case("TopK", real(2, 9), k=3, opset=9, outputs=2),
    case("Scatter", real(3, 4), np.array([[1, 0, 2]]), real(1, 3), opset=10),
    *(
        case("ScatterElements", real(3, 5), whole(2, 9, low=-5, high=5), real(2, 9), axis=1, reduction=how)
        for how in ["none", "add", "max"]
    ),
    case("ScatterND", real(4, 3, 5), Const([[3, -1], [0, 2], [3, 2]]), real(3, 5), reduction="mul"),
    case("ScatterND", truth(4, 3), Const([[[1], [-1]]]), truth(1, 2, 3)),
    case("TensorScatter", real(2, 3, 7, 4), real(2, 3, 2, 4), np.array([5, 1]), opset=24),
    case("TensorScatter", real(2, 7, 4), real(2, 3, 4), np.array([6, 15]), mode="circular", opset=24),
]

BOXES = np.array([[1.2, 0.4, 12.3, 9.1], [-4, 3, 7.7, 30], [5, 5, 5.4, 6], [30, 30, 40, 40], [3, 1, 4, 16]], np.float32)
MOVED_WINDOWS = [
    case("MaxPool", real(2, 3, 7, 9), kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 1, 1], outputs=2),
    case("MaxPool", whole(2, 3, 7, 9, dtype=np.int8), kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1, outputs=2),
    case("MaxPool", real(2, 3, 4, 5, 6), kernel_shape=[2, 2, 2], dilations=[1, 2, 1], storage_order=1, outputs=2),
    case("MaxUnpool", real(2, 3, 4), rng.permutation(48)[:24].reshape(2, 3, 4), kernel_shape=[2], strides=[2]),
    case("Col2Im", real(2, 18, 20), Const([7, 6]), Const([2, 3]), strides=[2, 1], pads=[1, 2, 0, 1], dilations=[1, 2]),
    case(
        "DeformConv",
        *[real(2, 4, 7, 9), weights(6, 2, 2, 3), real(2, 24, 4, 7) * 2, weights(6), positive(2, 12, 4, 7)],
        group=2,
        offset_group=2,
        strides=[2, 1],
        pads=[1, 0, 0, 0],
        opset=19,
    ),
    *(
        case("RoiAlign", real(2, 3, 9, 8), BOXES, np.array([1, 0, 1, 0, 0]), output_height=2, output_width=3, **more)
        for more in [
            {"spatial_scale": 0.5},
            {"sampling_ratio": 2, "spatial_scale": 0.5, "mode": "max"},
            {"coordinate_transformation_mode": "output_half_pixel", "mode": "max"},
        ]
    ),
    case(
        "MaxRoiPool", real(2, 3, 9, 8), np.insert(BOXES, 0, [1, 0, 1, 0, 0], 1), pooled_shape=[2, 3], spatial_scale=0.5
    ),
]

SIGNALS = [
    case("DFT", real(2, 16, 3, 2), inverse=1),
    case("DFT", real(2, 9, 1), Const(16), onesided=1),
    case("DFT", real(2, 3, 11, 2), np.array(8), Const(-2), opset=20),
    case("DFT", real(2, 1024, 1), onesided=1),
    case("STFT", real(2, 50, 1), Const(7), weights(16)),
    case("STFT", real(2, 50, 1), np.array(5), None, np.array(8), onesided=0),
    case("MelWeightMatrix", *map(np.array, [20, 256, 16000]), np.array(50, np.float32), np.array(7600, np.float32)),
    *(case("Det", real(2, n, n) + 3 * np.eye(n, dtype=np.float32)[::-1]) for n in [1, 3, 6]),
]


def recurrent(op, gates, *more, directions=1, **attributes):
    shapes = [(directions, gates * 4, 6), (directions, gates * 4, 4), (directions, gates * 8)]
    learned = [Const(real(*dims) * 0.5) for dims in shapes]
    outputs = 3 if op == "LSTM" else 2
    return case(op, real(5, 3, 6), *learned, *more, hidden_size=4, outputs=outputs, **attributes)


LENGTHS = np.array([5, 1, 3], np.int32)
BOTH_WAYS = {"directions": 2, "direction": "bidirectional"}
RECURRENT = [
    recurrent("RNN", 1, LENGTHS, real(2, 3, 4), activations=["Relu", "Softsign"], **BOTH_WAYS),
    recurrent("GRU", 3, None, real(1, 3, 4), direction="reverse"),
    recurrent("GRU", 3, LENGTHS, linear_before_reset=1, clip=0.8, **BOTH_WAYS),
    recurrent("LSTM", 4, LENGTHS, real(2, 3, 4), real(2, 3, 4), weights(2, 12), **BOTH_WAYS),
    recurrent("LSTM", 4, input_forget=1, clip=0.8),
    recurrent(
        "LSTM",
        4,
        activations=["HardSigmoid", "LeakyRelu", "ScaledTanh"],
        activation_alpha=[0.3, 0.1, 1.5],
        activation_beta=[0.4, 0.7],
    ),
]

OTHER_MODES = [
    case("ReduceL2", whole(4, 5), Const([1])),
    case("BatchNormalization", real(4, 3, 5), *(positive(3) for _ in range(4)), training_mode=1, outputs=3),
    case("BatchNormalization", real(4, 3, 5), *(positive(3, 5) for _ in range(4)), spatial=0, opset=7),
    case("com.microsoft.FusedGemm", real(3, 5), weights(4, 5), weights(4), transB=1, activation="Tanh"),
    case("com.microsoft.FusedGemm", real(3, 5), weights(5, 4), activation="LeakyRelu", activation_alpha=0.3),
    case("com.microsoft.TransposeMatMul", real(2, 5, 3), real(2, 5, 4), transA=1, alpha=0.5),
]

CASES = [
    *EINSUMS,
    *ORDERING,
    *MOVED_WINDOWS,
    *SIGNALS,
    *RECURRENT,
    *OTHER_MODES,
    *GROUPS_AND_LOSSES,
    *QUANTIZATION,
    *ELEMENTWISE,
    *VIEWS,
    *CONSTANTS,
    *REDUCTIONS,
    *PRODUCTS,
    *ATTENTION,
    *FORMULAS,
    *SAMPLING,
    *SUMS,
    *INTEGER_PRODUCTS,
    *OLD_OPSETS,
    *MICROSOFT,
]


@pytest.mark.parametrize(("op", "inputs", "opset", "outputs", "symbolic", "attributes"), CASES)
def test_op_matches_onnxruntime(target, op, inputs, opset, outputs, symbolic, attributes):
    named = {f"x{i}": x for i, x in enumerate(inputs) if x is not None}
    constants = {name: x.values for name, x in named.items() if isinstance(x, Const)}
    data = {name: np.asarray(x) for name, x in named.items() if name not in constants}
    results = [f"y{i}" for i in range(outputs)]
    domain, _, kind = op.rpartition(".")
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    only = helper.make_node(kind, names, results, domain=domain, **attributes)

    # Equal sizes share a symbol, and 1 stays a number.
    infos = [tensor_info(name, [n if n == 1 else f"n{n}" for n in x.shape], x.dtype) for name, x in data.items()]
    model = make_model([only], infos, results, constants, opset)
    expected = onnxruntime_results(model, data)
    fixed = {name: x.shape for name, x in data.items()}
    for input_dims in [fixed, None] if symbolic and data else [fixed]:
        program = ingot.parse_onnx(model.SerializeToString(), map_input_dims=input_dims)
        assert_matches(program.compile(target).run(data), expected)


EXACT = {
    **{name.capitalize(): getattr(np, name) for name in ["tan", "sinh", "cosh", "log1p", "expm1"]},
    **{f"A{name}": getattr(np, f"arc{name}") for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh"]},
    "Softplus": lambda x: np.logaddexp(x, 0),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_functions_are_accurate_over_their_whole_range(target, dtype):
    limits = np.finfo(dtype)
    small = np.geomspace(limits.eps, 1, 300)
    extremes = [0, limits.max, np.inf, np.nan, np.log(limits.max) + 0.5]
    x = np.concatenate(
        [np.geomspace(limits.tiny, limits.max / 2, 999), np.linspace(0, 9, 999), 1 + small, 1 - small, extremes]
    )
    x = np.concatenate([x, -x]).astype(dtype)
    nodes = [helper.make_node(op, ["x"], [op]) for op in EXACT]
    model = make_model(nodes, [tensor_info("x", x.shape, dtype)], list(EXACT), opset=29)
    results = ingot.parse_onnx(model.SerializeToString()).compile(target).run({"x": x})
    for (op, exact), actual in zip(EXACT.items(), results, strict=True):
        with np.errstate(all="ignore"):
            wanted = exact(x.astype(np.longdouble)).astype(dtype)
        np.testing.assert_allclose(actual, wanted, rtol=4 * limits.eps, atol=limits.tiny, err_msg=op)


def test_every_op_has_a_case():
    """Here, among ONNX's node cases, or by its name in another file."""
    listed = set(succeeds("onnx", "--list").split())
    in_node_cases = {each.op_type for it in all_cases().values() for each in it.model.graph.node}
    others = " ".join(
        path.read_text() for path in Path(__file__).parents[1].rglob("test_*.py") if path != Path(__file__)
    )
    known = in_node_cases | set(re.findall(r"\w+", others))
    assert [op for op in listed - {each.id for each in CASES} if op.rpartition(".")[2] not in known] == []


def test_only_text_and_image_ops_of_the_default_domain_are_missing():
    missing = {it.name for it in defs.get_all_schemas() if not it.domain} - set(succeeds("onnx", "--list").split())
    assert missing == {
        "ImageDecoder",
        "RegexFullMatch",
        "StringConcat",
        "StringNormalizer",
        "StringSplit",
        "TfIdfVectorizer",
    }
