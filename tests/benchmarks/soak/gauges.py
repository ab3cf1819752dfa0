"""Memory, threads and file descriptors over time, and every process that was ever started."""

import statistics
import threading
from collections import defaultdict
from contextlib import suppress

import psutil

from tests.support.processes import is_gone

GAUGES = {
    "MB": lambda process: process.memory_info().rss / 1e6,
    "threads": psutil.Process.num_threads,
    "descriptors": psutil.Process.num_fds,
}


class Gauges:
    def __init__(self):
        self.watched = {}
        self.seen = set()
        self._samples = defaultdict(list)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._sample)
        self._thread.start()

    def close(self):
        self._stopping.set()
        self._thread.join()

    def start_over(self):
        self._samples.clear()

    def early_and_late(self, name, gauge):
        """Medians of the second and the last fifth of the run. The first is for warming up."""
        samples = self._samples[name, gauge]
        fifth = len(samples) // 5
        return statistics.median(samples[fifth : 2 * fifth]), statistics.median(samples[-fifth:])

    def left(self):
        return [each for each in self.seen if each.is_running() and not is_gone(each.pid)]

    def _sample(self):
        while not self._stopping.wait(1):
            self.seen.update(psutil.Process().children(recursive=True))
            for name, pid in list(self.watched.items()):
                for gauge, read in GAUGES.items():
                    with suppress(psutil.NoSuchProcess):
                        self._samples[name, gauge].append(read(psutil.Process(pid)))
