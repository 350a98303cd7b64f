"""`service = "none"` lends no server and runs no control. A pass proves only the exit code and `expect`."""

from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

from arena.run.services import Service

if TYPE_CHECKING:
    from arena.run.services.lease import Lease


def _start(*_: object) -> "AbstractContextManager[Lease]":
    from arena.run.services.lease import Serverless

    return nullcontext(Serverless())


SERVICE = Service(name="none", start=_start)
