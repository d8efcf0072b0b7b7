#!/usr/bin/env python3
"""Scores DataSpace predictions. Takes the official flags; needs only the standard library."""

from sealrun_eval.dataspace.suite import main

if __name__ == "__main__":
    raise SystemExit(main())
