"""Forgetting: finds all data that contains a target, and deletes it from every layer.

`planner` finds the literal matches, with `phrase`, `values` and `repetitions`. `judge` asks the
model about the doubtful ones, and about matches by meaning. `service` deletes them.
"""

from memorist.memory.forgetting.plan import ForgetItem, ForgetPlan, ForgetTarget, Selection
from memorist.memory.forgetting.service import (
    delete_transient_copies,
    erase_user,
    forget_target,
    preview_forget,
)

__all__ = [
    "ForgetItem",
    "ForgetPlan",
    "ForgetTarget",
    "Selection",
    "delete_transient_copies",
    "erase_user",
    "forget_target",
    "preview_forget",
]
