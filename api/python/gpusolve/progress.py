"""Progress bars, which appear only for what takes a while."""

from __future__ import annotations

import sys
import time
from typing import Any

DELAY_S = 0.3


def bars_suit() -> bool:
    return "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())


class Bar:
    def __init__(self, is_shown: bool, label: str, total: float, **style: Any) -> None:
        self._is_shown = is_shown
        self._due = time.monotonic() + DELAY_S
        self._options = {"desc": label, "total": total, "leave": False, **style}
        self._tqdm: Any = None

    @classmethod
    def of_bytes(cls, is_shown: bool, label: str, total: float) -> Bar:
        return cls(is_shown, label, total, unit="B", unit_scale=True)

    def show(self, done: float, remark: str = "") -> None:
        if not self._is_shown or time.monotonic() < self._due:
            return
        if self._tqdm is None:
            from tqdm.auto import tqdm  # slower to import than a small job is to run

            self._tqdm = tqdm(initial=done, miniters=0, postfix=remark, **self._options)
        self._tqdm.set_postfix_str(remark, refresh=False)
        self._tqdm.update(done - self._tqdm.n)

    def __enter__(self) -> Bar:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._tqdm is not None:
            self._tqdm.close()
