"""Finds the tensors of a plan whose storage or base nobody can ask about."""

import collections

from torch.fx import Node

from .planner import Fragment, Plan, View, list_nodes
from .region import Region


class Visibility:
    """The user and PyTorch's ops get neither a `hidden` tensor nor a view of it.

    Autograd need not know that an `untracked` view is one.
    """

    def __init__(self, fragment: Fragment, plan: Plan) -> None:
        results = list_nodes(plan.rest.inputs if plan.rest else fragment.results)
        given = [node for node in results if plan.rest or node not in fragment.spare]
        calls = [step for step in plan.steps if isinstance(step, Node)]
        operands = {operand for call in calls for operand in call.all_input_nodes}
        roots: dict[Node, Node] = {}
        for step in plan.steps:
            if isinstance(step, Region):
                roots |= {port.node: port.node for port in step.outputs if port.node}
            elif isinstance(step, View):
                roots[step.node] = roots[step.base]
        seen = collections.Counter(map(roots.get, [*given, *operands]))
        self.hidden = {node for node, root in roots.items() if not seen[root]}
        self.untracked = set(self.hidden)
        if fragment.consumes:
            # Autograd takes over a gradient that nothing else refers to.
            self.untracked |= {n for n in given if n in roots and seen[roots[n]] == 1}
