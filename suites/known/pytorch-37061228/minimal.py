import torch


def f(x1, x2):
    v5 = torch.add(x2, 2.0)
    v6 = v5.expand([5, 5, 5])
    v0 = torch.tensor_split(v6, x1)
    return v0[0]


torch.compile(f, fullgraph=True)(torch.tensor([1]), torch.tensor([-8.0]))
