"""Chores: functions that run in a task's sandbox, as root, by our own Python.

They use the standard library, and may import from files.py, but from no other module of ours: see
sandbox/chores.py.
"""

from sealrun.benchmarks.harbor.guest import changes, files, git, hooks, processes, services

__all__ = ["changes", "files", "git", "hooks", "processes", "services"]
