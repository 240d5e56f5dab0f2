"""What each operator does to numbers, by its canonical name. An operator has the traits of all its rows."""

from collections.abc import Mapping
from typing import Literal, TypeAlias, cast

Trait: TypeAlias = Literal[
    # The error that it adds. Each operator has one of these.
    "moves",  # None: it copies elements.
    "exact",  # None.
    "casts",  # That of the narrower type.
    "rounds",  # A few units in the last place.
    "function",  # That, after rescaling its argument.
    "approximates",  # An absolute error too, since its formula cancels or its polynomial saturates.
    "quotient",  # It jumps after a rounded division.
    "remainder",  # As a - floor(a / b) * b, it has the absolute error of its first operand.
    "accumulates",  # That of many terms in any order.
    "normalizes",  # It accumulates and approximates.
    # Which elements of the result depend on an open one. Without one of these, all do.
    "elementwise",
    "traced",  # Changing the open elements shows it.
    # The rest.
    "shape",  # The first operand gives only its shape.
    "joins",  # Every operand is data. Elsewhere an integer after the first is an index or a size.
    "indexes",
    "overwrites",  # An element that is written twice is open.
    "sized",  # The values of its floats decide the result's shape.
    "scaled",  # Those of its floats after the first do.
    "sloped",  # Its second operand may multiply a zero, as in Keras's relu(x) - slope * relu(-x).
    "jumps",  # The smallest change of an operand can change the result by any amount.
    "orders",  # It compares, so that implementations differ on NaN and on the sign of zero.
    "ranks",  # A NaN leaves the result undefined.
    "ties",  # The order of equal elements is open.
    "sum",  # A compiler may regroup it with its neighbours.
    "product",  # The same, and magnitudes multiply.
    "compounds",  # It multiplies many elements, so that ordinary ones can overflow on the way.
    "divides",  # By its last operand.
    "partial",  # A NaN or an infinity out of finite operands is its right answer, and no overflow.
    "wraps",  # Its integers can overflow.
    "shifts",
    "averages",  # It divides a sum by its length.
    "locates",  # Its second operand holds positions, to which it adds 1 before it scales them.
    "interpolates",  # Nothing fixes how it rounds an integer that lies between two elements.
    "bounds",  # The result is open where its second operand is above its third.
    "saturates",  # An infinity may become the largest number, which is what ONNX takes for an omitted bound.
    "gated",  # Its absolute error grows with its operand.
    "variance",  # It may subtract the square of the mean from the mean of the squares.
    "squares",  # A small operand may count as zero: its square is flushed, or an epsilon takes over.
    "quantizes",  # It may work on the whole range of its levels, whose step is its second operand.
    "calibrates",  # It quantizes to its operand's own range, and its last result is the zero point.
    "specified",  # ONNX says what it makes of NaN, infinities and the sign of zero.
    "eliminates",  # It reports the pivots of its first operand, or whether one of them is zero.
    "scores",  # It orders the products of its first two operands, where an infinity times zero is a NaN.
    "presumes",  # Something of its operands that it does not check, such as that they are sorted.
    "composed",  # It may be written as several operators, so nobody promises its whole range.
    "iterates",  # Its time grows with the magnitude of an operand.
    "arbitrary",  # Random or uninitialized.
]
Traits: TypeAlias = frozenset[Trait]

_TABLE = {
    "moves traced": """as_strided assert atleast_1d atleast_2d atleast_3d batch_to_space_nd broadcast_in_dim
        center_crop_pad channel_shuffle clone compress contiguous cpu depth_to_space detach diag diagflat
        diag_embed diagonal dropout ensure_shape expand expand_as expand_to flatten flip fliplr flipud
        getattr identity im2col item lift_fresh local_scalar_dense matrix_band_part movedim narrow pad
        pixel_shuffle pixel_unshuffle ravel repeat_interleave reshape reshape_like reshape_to reverse_sequence
        roll rot90 scalar_tensor select slice slice_like snapshot space_to_batch_nd space_to_depth split
        squeeze stop_gradient tensor tensor_split tile transpose trilu unflatten unfold unsqueeze unstack""",
    "moves traced joins": """as_strided_scatter broadcast_tensors concat diagonal_scatter dstack
        hstack identity_n meshgrid select_scatter slice_scatter stack vstack""",
    "moves traced indexes": """array_feature_extractor embedding gather gather_elements gather_nd getitem
        index index_fill take take_along_dim""",
    "moves elementwise": "masked_fill masked_fill_ where",
    "moves elementwise shape": "copy_ fill_",
    "moves shape": """dim eye_like full_like new_full new_ones new_zeros ones_like positions rank shape size
        stride sym_size sym_stride zero zero_ zeros_like""",
    "moves shape arbitrary": "empty empty_like empty_permuted empty_strided new_empty new_empty_strided",
    "moves": """concat_from_sequence cond constant eye loop masked_scatter ones optional optional_get_element
        optional_has_element sequence_at sequence_construct sequence_empty sequence_erase sequence_insert
        sequence_length split_to_sequence sym_float sym_int sym_max sym_min sym_not sym_sum tensor_scatter
        upsample_nearest1d upsample_nearest2d zeros""",
    "moves indexes": "one_hot",
    "exact": """assert_async assert_scalar assert_tensor_metadata bit_cast check check_is_size max_unpool
        sym_constrain_range sym_constrain_range_for_size""",
    "exact arbitrary": """bernoulli multinomial rand rand_like randint randint_like randn randn_like randperm
        random_normal random_normal_like random_uniform random_uniform_like""",
    "exact elementwise": """and bitwise_and bitwise_not bitwise_or bitwise_xor copysign nan_to_num not or
        pos xor""",
    "exact elementwise wraps": "abs neg neg_",
    "exact elementwise shifts": "bit_shift shift_left shift_right",
    "exact elementwise orders": "clamp_ clip fmax fmin maximum minimum relu relu_ relu6",
    "exact elementwise jumps": """equal greater greater_equal is_finite isclose less less_equal not_equal
        signbit trunc""",
    "exact elementwise jumps specified": "ceil floor is_inf is_nan round",
    "exact elementwise jumps orders": "heaviside sign thresholded_relu",
    "exact traced": "reduce_all reduce_any",
    "exact traced orders": "adaptive_max_pool2d aminmax global_max_pool max_pool reduce_max reduce_min",
    "exact traced jumps": "count_nonzero",
    "exact traced jumps ranks": "argmax argmin",
    "exact indexes orders": "padding_bias",
    "exact jumps": "all_equal isin label_encoder",
    "exact jumps ranks": "bucketize hardmax searchsorted",
    "exact jumps ranks ties": "argsort cummax cummin kthvalue max_pool_with_indices median mode sort top_k",
    "exact jumps sized": "argwhere nonzero",
    "exact jumps sized ranks": "unique unique_consecutive",
    "moves sized": "fill masked_select",
    "casts elementwise": "cast cast_like",
    "casts elementwise shape": "copy",
    "rounds elementwise sum wraps": "add add_ rsub sub sub_",
    "rounds traced joins sum wraps": "bias_add",
    "rounds elementwise product wraps": "mul mul_ square",
    "rounds elementwise product divides wraps": "div div_no_nan reciprocal",
    "rounds elementwise partial": "rsqrt",
    "rounds elementwise partial specified": "sqrt",
    "rounds traced orders sloped": "prelu",
    "rounds": "dropout2d feature_dropout native_dropout",
    "function elementwise": "asinh atan atan2 cosh erf exp exp2 expm1 hypot sin sinh tan tanh",
    "function elementwise partial": "asin atanh erfinv log1p",
    "function elementwise wraps": "pow",
    "function elementwise orders": "leaky_relu softsign",
    "function elementwise orders jumps": "shrink",
    "approximates elementwise": """cos digamma entr erfc erfcx i0 i0e i1 i1e lgamma logaddexp logaddexp2 logit
        ndtr ndtri polygamma sigmoid sinc xlog1py xlogy""",
    "approximates elementwise partial": "acos acosh log log10 log2",
    "approximates elementwise orders": "celu elu hard_sigmoid selu",
    "approximates elementwise orders gated": "gelu hard_swish log_sigmoid mish silu softplus",
    "approximates traced": "block_dequantize dequantize glu",
    "approximates traced jumps ranks": "fake_quantize quantize",
    "quotient elementwise divides jumps": "floor_divide truncate_div",
    "quotient remainder elementwise divides jumps specified": "fmod mod",
    "accumulates elementwise sum": "mean_n sum_n",
    "accumulates elementwise product wraps": "squared_difference",
    "accumulates elementwise product": "addcdiv addcmul lerp",
    "accumulates traced sum wraps": "cumsum nansum reduce_l1 reduce_mean reduce_sum trace",
    "accumulates traced sum": "adaptive_avg_pool avg_pool global_avg_pool",
    "accumulates traced product wraps": "cumprod reduce_prod reduce_sum_square",
    "accumulates traced joins product wraps": """addbmm addmv baddbmm bilinear dot einsum gemm linear matmul
        mv outer tensordot""",
    "accumulates traced indexes sum wraps": "embedding_bag index_add scatter_nd_zeros segment_sum",
    "accumulates traced indexes product wraps orders overwrites": """index_copy index_put index_put_
        scatter_elements scatter_nd setitem""",
    "accumulates joins": "matmul_integer",
    "accumulates product": "col2_im conv conv_transpose",
    "accumulates sized": "linspace range",
    "normalizes traced": "global_lp_pool lp_normalize lp_pool lrn norm reduce_l2 rms_norm scaler",
    "normalizes traced product": "batch_norm",
    "normalizes traced variance": "group_norm instance_norm layer_norm reduce_var std std_mean var_mean",
    "normalizes traced partial": "reduce_log_sum",
    "normalizes traced orders": "log_softmax reduce_log_sum_exp softmax",
    "normalizes": "cdist cosine_similarity gradient l1_loss linear_regressor mse_loss",
    "normalizes scaled": "resize",
    "normalizes orders scores": "attention",
    "normalizes indexes": "cross_entropy nll_loss",
    "normalizes jumps ranks": """dynamic_quantize_linear grid_sample q_linear_conv q_linear_mat_mul
        tree_ensemble tree_ensemble_classifier tree_ensemble_regressor""",
    "normalizes jumps ranks sized": "nms",
    "averages": "adaptive_avg_pool avg_pool global_avg_pool mean_n reduce_mean",
    "bounds": "clamp_ clip",
    "compounds": "cumprod reduce_prod",
    "interpolates": "resize",
    "locates": "grid_sample",
    "squares": """cdist cosine_similarity dist global_lp_pool lp_normalize lp_pool norm pairwise_distance
        reduce_l2 std std_mean""",
    "quantizes": "dequantize fake_quantize quantize",
    "calibrates": "dynamic_quantize_linear",
    "presumes": "bucketize histogram histogramdd isin max_unpool searchsorted",
}
# Operators that only torch has.
_TORCH = {
    "moves traced": """adjoint conj conj_physical fftshift fill_diagonal ifftshift requires_grad resolve_conj
        resolve_neg""",
    "moves traced joins": "block_diag cartesian_prod column_stack combinations",
    "moves shape": "is_complex is_contiguous is_floating_point storage_offset",
    "moves shape arbitrary": "resize_as resize_storage",
    "moves": "tril_indices triu_indices",
    "exact elementwise jumps": "frac is_neginf is_posinf is_real nextafter",
    "exact elementwise jumps orders": "threshold_backward",
    "exact jumps": "hash_tensor nonzero_static unravel_index",
    "exact traced ranks": "msort",
    "exact elementwise wraps": "gcd lcm",
    "rounds elementwise product": "deg2rad rad2deg",
    "function elementwise": "float_power ldexp",
    "approximates elementwise": "log_ndtr mvlgamma tanhshrink",
    "accumulates traced sum wraps": "diff sum_to_size",
    "accumulates traced sum averages": "nanmean",
    "accumulates traced joins product wraps": "addr cross inner kron multi_dot vdot vecdot",
    "accumulates traced indexes product wraps orders overwrites": "index_reduce put",
    "accumulates product wraps": "vander",
    "normalizes traced orders": "logcumsumexp softmin",
    # The degree is a count of steps, whatever its dtype.
    "normalizes jumps ranks scaled": """chebyshev_polynomial_t chebyshev_polynomial_u chebyshev_polynomial_v
        chebyshev_polynomial_w hermite_polynomial_h hermite_polynomial_he laguerre_polynomial_l
        legendre_polynomial_p shifted_chebyshev_polynomial_t shifted_chebyshev_polynomial_u
        shifted_chebyshev_polynomial_v shifted_chebyshev_polynomial_w""",
    "normalizes": """cumulative_trapezoid dist huber_loss pairwise_distance smooth_l1_loss trapezoid""",
    "normalizes jumps ranks": "histogram histogramdd zeta",
    "normalizes jumps ranks eliminates": """cholesky_ex inv_ex ldl_factor ldl_factor_ex logdet lu lu_factor
        lu_factor_ex slogdet solve_ex""",
    "iterates": "polygamma zeta",
}

# And those that only JAX has.
_JAX = {
    "moves": "scan vmap",
    "moves traced joins": "pad_between",
    "moves traced indexes": "dynamic_slice dynamic_update_slice gather_or_fill",
    "exact elementwise": "leading_zeros population_count",
    "exact traced orders": "running_max running_min window_max",
    "function elementwise": "cube_root",
    "accumulates traced sum wraps": "window_sum",
    "accumulates traced indexes sum wraps": "index_add_or_drop",
}

ERRORLESS: Traits = frozenset(("moves", "exact", "casts"))
ACCUMULATING: Traits = frozenset(("accumulates", "normalizes"))
UNLISTED: Traits = frozenset(("normalizes", "jumps", "ranks"))
"""What allows an operator the most."""

TRAITS: dict[str, Traits] = {}
for _traits, _names in (*_TABLE.items(), *_TORCH.items(), *_JAX.items()):
    for _name in _names.split():
        TRAITS[_name] = TRAITS.get(_name, frozenset()) | cast(Traits, frozenset(_traits.split()))


def traits_of(name: str) -> Traits:
    return TRAITS.get(name, UNLISTED)


def scaling(traits: Traits, settings: Mapping[str, object]) -> Traits:
    """The factor of a sum or a product may be a step of its own. In addcmul and addcdiv it is `value`."""
    is_scaled = traits & {"sum", "product"} and any(settings.get(key, 1) != 1 for key in ("alpha", "value"))
    return traits | {"composed"} if is_scaled else traits


def scattering(traits: Traits, combines: bool) -> Traits:
    """A scatter only moves elements, unless it combines them with those that it writes to."""
    if "overwrites" not in traits:
        return traits
    return traits - {"overwrites"} if combines else frozenset(("moves", "traced", "indexes", "overwrites"))
