"""Tells how far the work is, and how long its present part will still take."""

import sys
import time

_SECONDS_BETWEEN = {True: 0.5, False: 30}  # on a terminal, and in a log


class Progress:
    def __init__(self, is_shown: bool) -> None:
        self._is_shown, self._is_terminal = is_shown, is_shown and sys.stderr.isatty()
        self._title, self._total, self._done = "", 0.0, 0.0
        self._began = self._shown = 0.0

    def begin(self, title: str, total: float) -> None:
        self.end()
        self._title, self._total, self._done = title, total, 0
        self._began = time.monotonic()
        self._show("")

    def advance(self, amount: float) -> None:
        self._done += amount
        if (now := time.monotonic()) - self._shown >= _SECONDS_BETWEEN[self._is_terminal]:
            share = min(self._done / self._total, 1)
            self._show(f": {share:.0%}, {duration((now - self._began) * (1 / share - 1))} left")

    def end(self, outcome: str = "done in") -> None:
        if self._title:
            self._show(f": {outcome} {duration(time.monotonic() - self._began)}", is_last=True)
        self._title = ""

    def _show(self, text: str, is_last: bool = False) -> None:
        self._shown = time.monotonic()
        if self._is_terminal:
            print(f"\r{self._title}{text}\x1b[K", end="\n" if is_last else "", file=sys.stderr, flush=True)
        elif self._is_shown:
            print(self._title + text, file=sys.stderr, flush=True)


def duration(seconds: float) -> str:
    minutes = round(seconds / 60)
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{minutes} min" if minutes < 100 else f"{minutes // 60} h {minutes % 60} min"
