"""Inductor up to the point where it would generate code, as a backend of torch.compile."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from graphrift.routes.stages import stage

if TYPE_CHECKING:
    import torch
    from torch._functorch.aot_autograd import make_boxed_func
    from torch._inductor import compile_fx
    from torch._inductor.virtualized import V

NO_EAGER_KERNEL = r"only Inductor's code generator can run"
# Packing weights for oneDNN ends in operators that have no eager kernel.
WITHOUT_ONEDNN = {"cpp.weight_prepack": False}


def on_eager_kernels(graph: Any, inputs: Sequence[Any], is_inference: bool = False, **others: Any) -> Any:
    """What Inductor does to a forward or backward graph before it lowers it."""
    compile_fx.view_to_reshape(graph)
    with torch.no_grad():
        fake_mode = compile_fx.fake_tensor_prop(graph, inputs)
    compile_fx._recursive_record_original_output_strides(graph)
    with V.set_fake_mode(fake_mode):
        compile_fx._recursive_post_grad_passes(graph, is_inference=is_inference)
    for node in graph.graph.nodes:
        if hasattr(node.target, "_inductor_lowering_function"):
            raise NotImplementedError(f"only Inductor's code generator can run {node.target.__name__}")
    return make_boxed_func(graph.forward)


@stage("compile", "pytorch")
def define_backend() -> None:
    def inductor_passes(graph: Any, inputs: Sequence[Any]) -> Any:
        return compile_fx.compile_fx(graph, inputs, on_eager_kernels, WITHOUT_ONEDNN)
