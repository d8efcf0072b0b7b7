ARG BASE
FROM ${BASE}

# Some accepted LiveCodeBench solutions import these.
RUN pip-install --no-deps --only-binary :all: numpy==2.4.6 sortedcontainers==2.4.0

COPY *.py /opt/grader/
RUN chmod -R a+rX /opt/grader && python3 -m compileall -q /opt/grader

# A fixed hash seed gives sets the same order, and so a program the same verdict, on every run.
ENV PYTHONPATH=/opt/grader PYTHONHASHSEED=0 OPENBLAS_NUM_THREADS=1
