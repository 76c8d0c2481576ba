"""What the policy keeps for one decorated function, its callees included."""

from __future__ import annotations

from collections import defaultdict

from sot.backends.native import Client
from sot.runtime.options import Options
from sot.runtime.policy.account import CompileAccount
from sot.runtime.policy.callbacks import CallbackJudge
from sot.runtime.policy.interception import InterceptionJudge
from sot.runtime.policy.watching import LoopWatch


class Policy:
    """Compiled code holds `client`, so nothing here may hold a translation."""

    def __init__(self, options: Options) -> None:
        self.account, self.interception = CompileAccount(options), InterceptionJudge()
        self.callbacks: defaultdict[int, CallbackJudge] = defaultdict(CallbackJudge)  # By the `id` of their code.
        self.watch = LoopWatch(self.account, may_pause=not options.insists)
        self.client = Client(self.account.meter, self.account.compile_version, self.watch)
