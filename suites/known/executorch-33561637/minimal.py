import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower


class Model(torch.nn.Module):
    def forward(self, v1):
        v2 = torch.nn.functional.normalize(v1, 2, -1)
        v10 = torch.nonzero(v2)
        return (torch.tensor([], dtype=torch.int64),)


model = Model()
v1 = torch.tensor([1.0])
to_edge_transform_and_lower(torch.export.export(model, (v1,)), partitioner=[XnnpackPartitioner()])
