"""What a script compiles, as a module that any route can take. This text goes into repros."""

from typing import Any

import torch

from graphrift.cases.script.harness import Script
from graphrift.cases.script.torch_harness import TorchWatcher, dynamo_optimize, torch_compile


class LastCall(TorchWatcher):
    """Stops a script at the call that `names` are about, so that an exporter can be given that one."""

    def invoke(self, compiled: Any, original: Any, args: Any, kwargs: Any) -> Any:
        if not self.script.names[0].startswith(f"call {self.calls}:"):
            return compiled(*args, **kwargs)
        self.found = original, args, kwargs
        raise SystemExit

    def before(self, tensors: Any) -> None:
        pass


class Called(torch.nn.Module):
    """The last function that a script compiles, from tensors to tensors."""

    def __init__(self, script: Script) -> None:
        super().__init__()
        self.function, args, kwargs = LastCall(script).run().found
        torch.compile, torch._dynamo.optimize = torch_compile, dynamo_optimize
        leaves, self.structure = torch.utils._pytree.tree_flatten((args, kwargs))
        self.places = [place for place, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]
        self.others = [None if isinstance(leaf, torch.Tensor) else leaf for leaf in leaves]
        Called.arguments = tuple(leaves[place].detach() for place in self.places)

    def forward(self, *tensors: Any) -> tuple[Any, ...]:
        leaves = list(self.others)
        for place, tensor in zip(self.places, tensors):
            leaves[place] = tensor
        args, kwargs = torch.utils._pytree.tree_unflatten(leaves, self.structure)
        results = torch.utils._pytree.tree_leaves(self.function(*args, **kwargs))
        return tuple(result for result in results if isinstance(result, torch.Tensor))
