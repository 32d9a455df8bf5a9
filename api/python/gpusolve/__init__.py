"""Runs numerical jobs on a gpusolve server's GPUs."""

from .client import Client
from .errors import Error, JobFailed, Refused, Unreachable
from .uploaded import Uploaded
from .work import Batch, Job

__all__ = ["Batch", "Client", "Error", "Job", "JobFailed", "Refused", "Unreachable", "Uploaded"]
__version__ = "0.1.0"
