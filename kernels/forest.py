"""Scores fitted trees."""

from typing import NamedTuple

from sightcheck.kernels.arrays import Array
from sightcheck.kernels.compiler import kernel
from sightcheck.kernels.invariants import Tree, claimed_class


class Forest(NamedTuple):
    nodes: Tree
    """The trees end to end. Each numbers its own nodes from 0."""
    starts: Array
    """Where each tree starts, then where the last ends."""


@kernel
def forest_claims(forest: Forest, features: Array, claims: Array) -> None:
    """`claims` is [frames, trees]."""
    nodes = forest.nodes
    for index in range(claims.shape[1]):
        own = slice(forest.starts[index], forest.starts[index + 1])
        tree = Tree(nodes.feature[own], nodes.threshold[own], nodes.children[own], nodes.claimed_class[own])
        for frame in range(len(claims)):
            claims[frame, index] = claimed_class(tree, features[frame])
