import numpy as np
import torch
import tvm
from tvm import relax
from tvm.relax.frontend.torch import from_exported_program


class Model(torch.nn.Module):
    def forward(self, x):
        return (torch.any(x, -1),)


model = Model()
input0 = torch.tensor([-2.0])
expected = model(input0)[0].detach().numpy()
mod = from_exported_program(torch.export.export(model, (input0,)))
vm = relax.VirtualMachine(relax.build(mod, tvm.target.Target("llvm")), tvm.cpu())
actual = vm["main"](tvm.runtime.tensor(input0.numpy(force=True)))[0].numpy()
np.testing.assert_equal(actual.dtype, expected.dtype)
