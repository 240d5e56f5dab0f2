import iree.compiler
import jax
import jax.numpy as jnp
import numpy as np

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_enable_x64", True)


def forward(v3, v6):
    c10 = jnp.array([[False, False], [False, True]], jnp.bool)
    c11 = jnp.array(-1.0, jnp.float32)
    v7 = v3 @ v6
    return [jnp.where(c10, c11, v7)]


v3 = np.array([[1.0, 2.0], [1.0, -2.0]], "float32")
v6 = np.array([[-3.0, 2.0], [2.0, 3.0]], "float32")
text = jax.export.export(jax.jit(forward, keep_unused=True))(v3, v6).mlir_module()
iree.compiler.compile_str(
    text,
    target_backends=["llvm-cpu"],
    extra_args=[
        "--iree-input-type=stablehlo",
        "--iree-input-demote-f64-to-f32=false",
        "--iree-llvmcpu-target-cpu=host",
        "--iree-opt-data-tiling",
    ],
)
