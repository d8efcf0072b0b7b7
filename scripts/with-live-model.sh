#!/bin/sh
# Usage: with-live-model.sh COMMAND...
# Serves a small real model on a free loopback port for as long as COMMAND runs.
set -eu
bin=.venv-live/bin
log=.venv-live/server.log
port=$($bin/python -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
export SEALRUN_LIVE_MODEL=HuggingFaceTB/SmolLM2-135M-Instruct
export SEALRUN_LIVE_BASE_URL=http://127.0.0.1:$port/v1

echo "Starting $SEALRUN_LIVE_MODEL at $SEALRUN_LIVE_BASE_URL (log: $log)" >&2
$bin/transformers serve "$SEALRUN_LIVE_MODEL" --host 127.0.0.1 --port "$port" >$log 2>&1 &
server=$!
trap 'kill $server 2>/dev/null && wait $server 2>/dev/null || true' EXIT
trap 'exit 130' INT TERM

# The port opens once the model is downloaded and loaded.
tries=600
until $bin/python -c "import socket; socket.create_connection(('127.0.0.1', $port))" 2>/dev/null; do
    tries=$((tries - 1))
    if [ $tries = 0 ] || ! kill -0 $server 2>/dev/null; then
        tail -n 20 $log >&2
        echo "Error: the model server did not start. Its log is $log." >&2
        exit 2
    fi
    sleep 1
done
"$@"
