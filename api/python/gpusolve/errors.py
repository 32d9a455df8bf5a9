from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .work import Batch, Job


class Error(Exception):
    """Its text is the server's message. `code` is stable, and `field` names the field at fault."""

    def __init__(self, detail: str, code: str = "unavailable", field: str | None = None) -> None:
        super().__init__(detail)
        self.code = code
        self.field = field


class Refused(Error):
    """The server refused the request."""


class Unreachable(Error):
    """The server did not answer, or is not to be trusted."""


class JobFailed(Error):
    """A job failed or was cancelled. In a sweep, `job` is the first such, and `batch` has the rest."""

    job: Job
    batch: Batch | None = None
