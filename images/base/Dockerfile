ARG BASE
FROM ${BASE}

ENV LANG=C.UTF-8 PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
COPY with-host-settings apt-install pip-install /usr/local/sbin/

# The root is read-only at run time, so Python could never cache bytecode itself.
RUN apt-install ca-certificates procps 'python3=3.11.*' python3-pip python-is-python3 \
 && python3 -m compileall -q /usr/lib/python3.11 \
 && groupadd --gid 1000 agent \
 && useradd --uid 1000 --gid 1000 --create-home --shell /bin/bash agent \
 && mkdir /workspace /output

COPY manifest.txt /etc/sealrun/manifest.txt
CMD ["bash"]
