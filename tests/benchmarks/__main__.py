"""Run every benchmark, or the named ones, each in a process of its own."""

import subprocess
import sys

BENCHMARKS = ("flows", "growth", "gateway", "commands", "oauth", "dashboard")

failed = False
for name in sys.argv[1:] or BENCHMARKS:
    print(f"\n## {name}\n", flush=True)
    failed |= subprocess.run([sys.executable, "-m", f"tests.benchmarks.{name}"]).returncode != 0
sys.exit(failed)
