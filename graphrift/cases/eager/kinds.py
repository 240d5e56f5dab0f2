"""What each operator does to numbers. TensorFlow's names are in snake case, and share the tables.

An operator that is in no table is taken to approximate and to jump, which allows it the most.
"""

import re
from functools import cache

from graphrift.cases.eager.graph import ITEM, Node
from graphrift.numerics.names import own_to_canonical


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


INDEXES = _words("""embedding embedding_bag gather gather_nd index index_select take take_along_dim one_hot
    unsafe_index getitem scatter scatter_add scatter_reduce scatter_nd index_put index_add index_copy
    index_fill tensor_scatter_update tensor_scatter_add nll_loss cross_entropy cross_entropy_loss""")
OVERWRITES = _words("scatter index_put unsafe_index_put index_copy setitem tensor_scatter_update")
UNINITIALIZED = _words("empty empty_like empty_strided empty_permuted new_empty new_empty_strided")
MOVES = (
    OVERWRITES
    | UNINITIALIZED
    | _words("""item getitem getattr alias as_strided as_strided_scatter atleast_1d atleast_2d
    batch_to_space_nd broadcast_in_dim broadcast_tensors broadcast_to cat channel_shuffle chunk clone concat
    concatenate constant_pad_nd contiguous cpu depth_to_space detach diag diag_embed diagonal diagonal_scatter
    dim dstack embedding ensure_shape expand expand_as expand_dims eye fill flatten flip fliplr flipud full
    full_like gather gather_nd hstack identity identity_n im2col index index_fill index_select lift_fresh
    lift_fresh_copy masked_fill masked_scatter masked_select matrix_band_part meshgrid mirror_pad moveaxis
    movedim narrow new_full new_ones new_zeros numel one_hot ones ones_like pack pad permute pixel_shuffle
    pixel_unshuffle rank ravel reflection_pad1d reflection_pad2d repeat repeat_interleave replication_pad1d
    replication_pad2d reshape reshape_as rev reverse roll rot90 scalar_tensor select select_scatter shape
    size slice slice_scatter snapshot space_to_batch_nd space_to_depth split split_v split_with_sizes squeeze
    stack stop_gradient stride strided_slice swapaxes swapdims sym_numel sym_size sym_stride t take
    take_along_dim tensor tensor_split tile transpose tril triu unbind unflatten unfold unpack unsafe_index
    unsafe_split unsafe_view unsqueeze upsample_nearest1d upsample_nearest2d view view_as vstack where zero
    zeros zeros_like local_scalar_dense sym_max sym_min sym_float sym_int sym_not sym_sum""")
)
CASTS = _words("""to to_copy type_as convert_element_type cast copy float double half bfloat16 int long short
    char byte bool""")
CHECKS = _words("""assert assert_async assert_scalar assert_tensor_metadata check check_is_size
    sym_constrain_range sym_constrain_range_for_size""")
RANKS = _words("""argmax argmin arg_max arg_min argsort sort topk top_k kthvalue median mode cummax cummin
    max_pool2d_with_indices max_pool3d_with_indices max_pool_with_argmax""")
# Continuous, and without rounding. Frameworks differ in what these make of NaN.
EXTREMES = _words("""amax amin aminmax max min maximum minimum fmax fmin clamp clamp_max clamp_min clip
    clip_by_value hardtanh relu relu6 max_pool max_pool1d max_pool2d max_pool3d max_pool3_d
    adaptive_max_pool2d""")
JUMPS = _words("""eq ne lt le gt ge equal not_equal less less_equal greater greater_equal floor ceil round
    rint trunc sign sgn signbit isnan isinf isfinite is_nan is_inf is_finite isclose isin nonzero argwhere
    count_nonzero unique unique2 unique_consecutive searchsorted bucketize threshold heaviside all any""")
EXACT = (
    MOVES
    | CHECKS
    | RANKS
    | EXTREMES
    | JUMPS
    | _words("""abs neg negative pos copysign nan_to_num and or xor not invert lshift rshift logical_and
    logical_or logical_xor logical_not bitwise_and bitwise_or bitwise_xor bitwise_not bitwise_left_shift
    bitwise_right_shift""")
)
ROUNDS = _words("""add sub subtract rsub mul multiply div divide truediv true_divide real_div div_no_nan
    bias_add square squared_difference sqrt reciprocal leaky_relu prelu dropout feature_dropout dropout2d""")
ACCUMULATES = _words("""sum nansum mean prod cumsum cumprod var std var_mean std_mean norm vector_norm
    linalg_vector_norm normalize cosine_similarity cdist trace matmul mat_mul batch_mat_mul mm bmm mv dot
    outer addmm addmv addbmm baddbmm linear bilinear einsum tensordot addcmul addcdiv lerp add_n arange range
    linspace iota conv1d conv2d conv3d conv2_d conv3_d convolution conv_transpose1d conv_transpose2d
    conv_transpose3d conv2_d_backprop_input depthwise_conv2d_native avg_pool avg_pool1d avg_pool2d avg_pool3d
    adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d batch_norm native_batch_norm fused_batch_norm
    native_batch_norm_legit native_batch_norm_legit_no_training native_batch_norm_legit_functional layer_norm
    native_layer_norm group_norm native_group_norm instance_norm rms_norm scaled_dot_product_attention
    scaled_dot_product_flash_attention_for_cpu scatter_add scatter_reduce scatter_nd index_add
    tensor_scatter_add embedding_bag interpolate upsample_bilinear2d upsample_bicubic2d upsample_linear1d
    resize_bilinear grid_sample grid_sampler grid_sampler_2d mse_loss l1_loss nll_loss nll_loss_forward
    cross_entropy cross_entropy_loss softmax safe_softmax log_softmax logsumexp cond""")
APPROXIMATES = _words("""exp exp2 expm1 log log2 log10 log1p logit logaddexp xlogy pow rsqrt sin cos tan asin
    acos atan atan2 sinh cosh tanh asinh acosh atanh erf erfc erfinv sigmoid logsigmoid log_sigmoid gelu silu
    mish elu selu celu glu softplus softsign hardsigmoid hardswish hypot lgamma digamma""")
QUOTIENTS = _words("floordiv floor_divide floor_div floor_mod truncate_div mod fmod remainder")
RANDOM = _words("rand rand_like randn randn_like randint randint_like randperm bernoulli native_dropout")

LISTED = EXACT | CASTS | ROUNDS | ACCUMULATES | APPROXIMATES | QUOTIENTS | RANDOM
SMOOTH = (EXACT | ROUNDS | ACCUMULATES | APPROXIMATES) - JUMPS - RANKS - OVERWRITES - UNINITIALIZED - {"cond"}

TF_PREFIX = "tf.raw_ops."
_TF_RANDOM = re.compile(r"Random|TruncatedNormal|Multinomial|Sampler|SampleDistorted")


def own_name(op: str) -> str:
    """As the framework spells it, without namespace and overload."""
    parts = op.split(".")
    return parts[3] if op.startswith("torch.ops.") and len(parts) > 3 else parts[-1]


@cache
def base(op: str) -> str:
    """The name in the tables, which an operator shares with its in-place form and its later versions."""
    name = own_name(op)
    if op.startswith(TF_PREFIX):
        return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", re.sub(r"V\d$", "", name)).lower()
    name = name.strip("_")
    return name.removesuffix("_copy") if name.removesuffix("_copy") in MOVES - {"index"} else name


def name_of(op: str) -> str:
    """The canonical name."""
    return own_to_canonical(base(op), "tf" if op.startswith(TF_PREFIX) else "torch")


def writes(node: Node) -> bool:
    """Whether it changes its first operand, or the one in `out`."""
    name = own_name(node.op)
    trailing = name.endswith("_") and not name.endswith("__") and not node.op.startswith("operator.")
    flagged = node.kwargs.get("inplace") is True or node.kwargs.get("out") is not None
    return trailing or flagged or name == "setitem"


def has_effect(node: Node) -> bool:
    return (writes(node) and base(node.op) != "detach") or base(node.op) in CHECKS


def is_random(op: str) -> bool:
    """Dropout and attention are random only on request, which shows in the generator's state."""
    return (
        bool(_TF_RANDOM.search(op)) if op.startswith(TF_PREFIX) else base(op) in RANDOM - {"native_dropout"}
    )


def counts(node: Node) -> bool:
    return node.op != ITEM
