"""One name for an operator, whichever framework spells it: graphrift's own, where it has the operator."""

import re
from functools import cache

from graphrift.numerics.traits import TRAITS

# Each canonical name, and then the others. Case and underscores do not count.
_EVERYWHERE = """
    add addv2; and logical_and; or logical_or; xor logical_xor; not logical_not; neg negative; sign sgn;
    sub subtract; mul multiply; div divide truediv true_divide real_div; round rint;
    floor_divide floor_div; mod floor_mod remainder; fmod truncate_mod; bitwise_not invert;
    shift_left lshift left_shift bitwise_left_shift; shift_right rshift right_shift bitwise_right_shift;
    equal eq; not_equal ne; less lt; greater gt; less_equal le less_or_equal;
    greater_equal ge greater_or_equal;
    asin arcsin; acos arccos; atan arctan; sigmoid expit; silu swish; thresholded_relu threshold;
    shrink hardshrink softshrink; clip clamp clamp_min clamp_max clip_by_value hardtanh; sum_n add_n;
    cast to to_copy convert_element_type float double half bfloat16 int long short char byte bool;
    cast_like type_as; reduce_sum sum; reduce_mean mean; reduce_prod prod; reduce_max max amax;
    reduce_min min amin; reduce_any any; reduce_all all; reduce_var var; reduce_log_sum_exp logsumexp;
    reduce_l2 euclidean_norm; norm vector_norm linalg_vector_norm; matmul mm bmm batch_mat_mul; gemm addmm;
    conv conv1d conv2d conv3d convolution depthwise_conv2d_native;
    conv_transpose conv_transpose1d conv_transpose2d conv_transpose3d conv2d_backprop_input;
    avg_pool average_pool avg_pool1d avg_pool2d avg_pool3d; global_avg_pool global_average_pool;
    adaptive_avg_pool adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d;
    max_pool max_pool1d max_pool2d max_pool3d;
    max_pool_with_indices max_pool2d_with_indices max_pool3d_with_indices max_pool_with_argmax;
    batch_norm batch_normalization native_batch_norm fused_batch_norm native_batch_norm_legit
        native_batch_norm_legit_no_training native_batch_norm_legit_functional;
    layer_norm layer_normalization native_layer_norm; group_norm group_normalization native_group_norm;
    instance_norm instance_normalization; rms_norm rms_normalization; lp_normalize lp_normalization normalize;
    softmax safe_softmax; attention scaled_dot_product_attention scaled_dot_product_flash_attention_for_cpu;
    cross_entropy cross_entropy_loss; nll_loss nll_loss_forward; grid_sample grid_sampler grid_sampler_2d;
    resize upsample interpolate upsample_linear1d upsample_bilinear2d upsample_bicubic2d resize_bilinear;
    quantize quantize_linear; dequantize dequantize_linear; nms non_max_suppression; unique unique2; cond if;
    reshape view unsafe_view; reshape_like reshape_as view_as; transpose permute t swapaxes swapdims;
    movedim moveaxis; unsqueeze expand_dims; expand broadcast_to; tile repeat; identity alias; size numel;
    concat cat concatenate; stack pack; unstack unpack unbind; slice strided_slice; flip rev reverse;
    split split_v split_with_sizes unsafe_split chunk; trilu tril triu; range arange iota;
    pad constant_pad_nd mirror_pad reflection_pad1d reflection_pad2d replication_pad1d replication_pad2d;
    fill constant_of_shape full; gather index_select; index unsafe_index; index_put unsafe_index_put;
    scatter_elements scatter scatter_add scatter_reduce; segment_sum unsorted_segment_sum;
    scatter_nd tensor_scatter_update tensor_scatter_add tensor_scatter_min tensor_scatter_max
"""
# What a name means in one framework only.
_OWN = {
    "onnx": "maximum max; minimum min; sum_n sum; mean_n mean",
    "tf": "where select; argwhere where; fmod mod; scatter_nd_zeros scatter_nd",
    "torch": """gather_elements gather; argwhere nonzero; all_equal equal; full_like fill;
        resize_storage resize; gradient gradients; differences gradient; abs absolute; acosh arccosh;
        asinh arcsinh; atanh arctanh; atan2 arctan2; trunc fix; pos positive; outer ger; vstack row_stack;
        lgamma gammaln; digamma psi; mvlgamma multigammaln; trapezoid trapz; multi_dot chain_matmul;
        split dsplit hsplit vsplit unsafe_chunk; median nanmedian; lrn local_response_norm;
        lp_pool lp_pool1d lp_pool2d lp_pool3d; max_unpool max_unpool1d max_unpool2d max_unpool3d;
        adaptive_max_pool2d adaptive_max_pool1d adaptive_max_pool3d; grid_sample grid_sampler_3d;
        max_pool_with_indices max_pool1d_with_indices adaptive_max_pool1d_with_indices
            adaptive_max_pool2d_with_indices adaptive_max_pool3d_with_indices
            fractional_max_pool2d_with_indices fractional_max_pool3d_with_indices""",
}


def _key(name: str) -> str:
    return name.replace("_", "").lower()


def _aliases(text: str) -> dict[str, str]:
    return {_key(other): row.split()[0] for row in text.split(";") for other in row.split()[1:]}


_COMMON = {_key(name): name for name in TRAITS if not name.endswith("_")} | _aliases(_EVERYWHERE)
_BY_DIALECT = {dialect: _aliases(text) for dialect, text in _OWN.items()}


@cache
def own_to_canonical(name: str, dialect: str) -> str:
    """For a framework's own name, such as `FloorDiv` or `amax`, without namespace, overload and version."""
    known = _BY_DIALECT.get(dialect, {}).get(_key(name)) or _COMMON.get(_key(name))
    return known or re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


def canonical(name: str, dialect: str = "") -> str:
    """For a name that was stored or typed. One that is canonical already stays as it is."""
    return name if name in TRAITS else own_to_canonical(name, dialect)
