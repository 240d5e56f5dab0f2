"""PyTorch's public calls that only compute. A stored case is data, so it may name no other.

A name stands for the function in any of torch's namespaces, for the method, and for their in-place forms.
"""

_CORE = """abs absolute acos acosh add addbmm addcdiv addcmul addmm addmv addr adjoint affine_grid_generator
    alias_copy all allclose amax amin aminmax angle any arange arccos arccosh arcsin arcsinh arctan arctan2
    arctanh argmax argmin argsort argwhere as_strided as_strided_copy as_strided_scatter asin asinh atan atan2
    atanh atleast_1d atleast_2d atleast_3d baddbmm bartlett_window bernoulli bfloat16 bincount binomial
    bitwise_and bitwise_left_shift bitwise_not bitwise_or bitwise_right_shift bitwise_xor blackman_window
    block_diag bmm bool broadcast_tensors broadcast_to bucketize byte cartesian_prod cat cauchy cdist cdouble
    ceil cfloat chain_matmul char cholesky cholesky_inverse cholesky_solve chunk clamp clamp_max clamp_min
    clip clone column_stack combinations complex concat concatenate conj conj_physical constant_pad_nd
    contiguous convolution copy copysign corrcoef cos cosh count_nonzero cov cross cummax cummin cumprod
    cumsum cumulative_trapezoid deg2rad detach detach_copy diag diag_embed diagflat diagonal diagonal_copy
    diagonal_scatter diff digamma dim dist div divide dot double dsplit dstack einsum empty empty_like
    empty_permuted empty_strided eq equal erf erfc erfinv exp exp2 expand expand_as expand_copy expm1
    exponential eye fake_quantize_per_channel_affine fake_quantize_per_tensor_affine fill fill_diagonal fix
    flatten flip fliplr flipud float float_power floor floor_divide fmax fmin fmod frac frexp full full_like
    gather gcd ge geometric geqrf ger gradient greater greater_equal grid_sampler_2d grid_sampler_3d gru
    gru_cell gt half hamming_window hann_window hash_tensor heaviside histc histogram histogramdd hsplit
    hstack hypot i0 igamma igammac imag index_add index_copy index_fill index_put index_reduce index_select
    inner int inverse is_complex is_contiguous is_floating_point isclose isfinite isin isinf isnan isneginf
    isposinf isreal istft item kaiser_window kron kthvalue lcm ldexp le lerp less less_equal lgamma linspace
    log log10 log1p log2 log_normal log_softmax logaddexp logaddexp2 logcumsumexp logdet logical_and
    logical_not logical_or logical_xor logit logspace logsumexp long lstm lstm_cell lt lu lu_solve lu_unpack
    masked_fill masked_scatter masked_select matmul matrix_exp max maximum mean median meshgrid min minimum mm
    mode moveaxis movedim msort mul multinomial multiply mv mvlgamma nan_to_num nanmean nanmedian nanquantile
    nansum narrow narrow_copy native_batch_norm native_group_norm native_layer_norm ne neg negative new_empty
    new_empty_strided new_full new_ones new_zeros nextafter nonzero nonzero_static norm normal not_equal numel
    ones ones_like orgqr ormqr outer permute permute_copy pinverse poisson polar polygamma positive pow prod
    put qr quantile rad2deg rand rand_like randint randint_like randn randn_like randperm ravel real
    reciprocal remainder renorm repeat repeat_interleave requires_grad reshape reshape_as resize resize_as
    resolve_conj resolve_neg rnn_relu rnn_relu_cell rnn_tanh rnn_tanh_cell roll rot90 round row_stack rsqrt
    rsub scalar_tensor scatter scatter_add scatter_reduce searchsorted segment_reduce select select_copy
    select_scatter sgn short sigmoid sign signbit sin sinc sinh size slice_copy slice_scatter softmax sort
    split split_copy split_with_sizes split_with_sizes_copy sqrt square squeeze squeeze_copy stack std
    std_mean stft storage_offset stride sub subtract sum sum_to_size svd swapaxes swapdims sym_float t t_copy
    take take_along_dim tan tanh tensor tensor_split tensordot tile to topk trace transpose transpose_copy
    trapezoid trapz triangular_solve tril tril_indices triu triu_indices true_divide trunc type_as unbind
    unbind_copy unflatten unfold unfold_copy uniform unique unique_consecutive unravel_index unsafe_chunk
    unsafe_split unsqueeze unsqueeze_copy var var_mean vdot view view_as view_as_complex view_as_complex_copy
    view_as_real view_as_real_copy view_copy vsplit vstack where xlogy zero zeros zeros_like"""

_NETWORKS = """adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d adaptive_max_pool1d
    adaptive_max_pool1d_with_indices adaptive_max_pool2d adaptive_max_pool2d_with_indices adaptive_max_pool3d
    adaptive_max_pool3d_with_indices affine_grid alpha_dropout avg_pool1d avg_pool2d avg_pool3d batch_norm
    bilinear binary_cross_entropy binary_cross_entropy_with_logits celu channel_shuffle conv1d conv2d conv3d
    conv_transpose1d conv_transpose2d conv_transpose3d cosine_embedding_loss cosine_similarity cross_entropy
    ctc_loss dropout dropout1d dropout2d dropout3d elu embedding embedding_bag feature_alpha_dropout fold
    fractional_max_pool2d fractional_max_pool2d_with_indices fractional_max_pool3d
    fractional_max_pool3d_with_indices gaussian_nll_loss gelu glu grid_sample group_norm gumbel_softmax
    hardshrink hardsigmoid hardswish hardtanh hinge_embedding_loss huber_loss instance_norm interpolate kl_div
    l1_loss layer_norm leaky_relu linear linear_cross_entropy local_response_norm logsigmoid lp_pool1d
    lp_pool2d lp_pool3d margin_ranking_loss max_pool1d max_pool1d_with_indices max_pool2d
    max_pool2d_with_indices max_pool3d max_pool3d_with_indices max_unpool1d max_unpool2d max_unpool3d mish
    mse_loss multi_head_attention_forward multi_margin_loss multilabel_margin_loss multilabel_soft_margin_loss
    nll_loss normalize one_hot pad pairwise_distance pdist pixel_shuffle pixel_unshuffle poisson_nll_loss
    prelu relu relu6 rms_norm rrelu scaled_dot_product_attention selu silu smooth_l1_loss soft_margin_loss
    softmin softplus softshrink softsign tanhshrink threshold triplet_margin_loss
    triplet_margin_with_distance_loss upsample upsample_bilinear upsample_nearest"""

_SPECIAL = """airy_ai bessel_j0 bessel_j1 bessel_y0 bessel_y1 chebyshev_polynomial_t chebyshev_polynomial_u
    chebyshev_polynomial_v chebyshev_polynomial_w entr erfcx expit gammainc gammaincc gammaln
    hermite_polynomial_h hermite_polynomial_he i0e i1 i1e laguerre_polynomial_l legendre_polynomial_p log_ndtr
    modified_bessel_i0 modified_bessel_i1 modified_bessel_k0 modified_bessel_k1 multigammaln ndtr ndtri psi
    scaled_modified_bessel_k0 scaled_modified_bessel_k1 shifted_chebyshev_polynomial_t
    shifted_chebyshev_polynomial_u shifted_chebyshev_polynomial_v shifted_chebyshev_polynomial_w
    spherical_bessel_j0 xlog1py zeta"""

_LINALG = """cholesky_ex cond det eig eigh eigvals eigvalsh householder_product inv inv_ex ldl_factor
    ldl_factor_ex ldl_solve lstsq lu_factor lu_factor_ex matrix_norm matrix_power matrix_rank multi_dot pinv
    slogdet solve solve_ex solve_triangular svdvals tensorinv tensorsolve vander vecdot vector_norm"""

_FFT = """fft fft2 fftfreq fftn fftshift hfft hfft2 hfftn ifft ifft2 ifftn ifftshift ihfft ihfft2 ihfftn irfft
    irfft2 irfftn rfft rfft2 rfftfreq rfftn"""

NAMES = frozenset(" ".join((_CORE, _NETWORKS, _SPECIAL, _LINALG, _FFT)).split())
