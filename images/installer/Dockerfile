# Fetches the harnesses' packages (sandbox/payloads.py). No task runs in it.
ARG BASE
FROM ${BASE}

RUN apt-install brotli npm
