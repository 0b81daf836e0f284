"""Convolutions for CPUs that keep their weights in oneDNN's layout, and apply the residual and ReLU as they write.

This is what torch.compile would do, without its C++ compiler and its wait.
"""

import operator
from contextlib import suppress

import torch
from torch import Tensor, fx, nn
from torch.fx.passes.shape_prop import ShapeProp

from ..backbones.folding import agree

_ADDITIONS = (operator.add, operator.iadd)


class FusedConvolution(nn.Module):
    def __init__(self, layer: nn.Conv2d, input_shape: torch.Size, relu: bool) -> None:
        super().__init__()
        self._geometry = list(layer.padding), list(layer.stride), list(layer.dilation), layer.groups
        self._weight = torch.ops.mkldnn._reorder_convolution_weight(layer.weight, *self._geometry, list(input_shape))
        self._bias, self._relu = layer.bias, relu

    def forward(self, images: Tensor, residual: Tensor | None = None) -> Tensor:
        convolve, operands = torch.ops.mkldnn._convolution_pointwise, (self._weight, self._bias, *self._geometry)
        if residual is None:
            return convolve(images, *operands, "relu" if self._relu else "none", [], "")
        return convolve.binary(images, residual, *operands, "add", 1.0, "relu" if self._relu else None, [], "")


@torch.no_grad()
def fused(trunk: nn.Module, images: Tensor) -> nn.Module:
    """`trunk` has its batch norms folded. One that cannot be traced, or would give other features, is returned."""
    if getattr(trunk, "patch_embed", None) is None and torch.backends.mkldnn.is_available():
        # Tracing fails in many ways, and the operators are private to torch.
        with suppress(Exception):
            traced = fx.symbolic_trace(trunk)
            _drop_identities(traced)
            ShapeProp(traced).propagate(images)
            for node in list(traced.graph.nodes):
                _fuse(traced, node)
            traced.graph.lint()
            traced.recompile()
            if agree(traced(images).float(), trunk(images).float(), 3e-2):
                return traced
    return trunk


def _drop_identities(traced: fx.GraphModule) -> None:
    for node in list(traced.graph.nodes):
        if isinstance(_layer(traced, node), nn.Identity):
            node.replace_all_uses_with(node.all_input_nodes[0])
            traced.graph.erase_node(node)


def _fuse(traced: fx.GraphModule, node: fx.Node) -> None:
    layer = _layer(traced, node)
    if not isinstance(layer, nn.Conv2d) or layer.padding_mode != "zeros" or isinstance(layer.padding, str):
        return
    chain, inputs = [node], node.all_input_nodes
    after = _only_user(node)
    if after and after.target in _ADDITIONS and [*map(_shape, after.all_input_nodes)] == [_shape(node)] * 2:
        chain.append(after)
        inputs += [other for other in after.all_input_nodes if other is not node]
        after = _only_user(after)
    relu = isinstance(_layer(traced, after), nn.ReLU)
    if after and relu:
        chain.append(after)
    name = f"fused_{node.name}"
    traced.add_submodule(name, FusedConvolution(layer, _shape(inputs[0]), relu))
    with traced.graph.inserting_after(chain[-1]):
        replacement = traced.graph.call_module(name, tuple(inputs))
    chain[-1].replace_all_uses_with(replacement, propagate_meta=True)
    for old in reversed(chain):
        traced.graph.erase_node(old)


def _layer(traced: fx.GraphModule, node: fx.Node | None) -> nn.Module | None:
    return traced.get_submodule(str(node.target)) if node and node.op == "call_module" else None


def _only_user(node: fx.Node) -> fx.Node | None:
    return next(iter(node.users)) if len(node.users) == 1 else None


def _shape(node: fx.Node) -> torch.Size:
    return node.meta["tensor_meta"].shape
