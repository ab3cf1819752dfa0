"""Many callers at once, while servers and the database fail.

python -m tests.benchmarks.soak [--minutes 10] [--seed 1]
"""
