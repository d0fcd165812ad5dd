#!/usr/bin/env bash
# Usage: serve.sh KILN PORT
# Serves the digit classifier, shows one request with its answer, and keeps serving.
set -euo pipefail
here=$(dirname "$0") kiln=$1 port=$2

show_request() {
  local request=(curl -sS "$1/v2/models/digits/infer" -d "@$here/request.json")
  printf '\nA handwritten 7 that the model has not seen, as 8x8 pixels:\n\n'
  cat "$here/request.json"
  printf '\n$ %s\n' "${request[*]}"
  "${request[@]}" --noproxy '*'
  printf '\n\nEach answer is "probability:digit". Kiln keeps serving; Ctrl-C stops it.\n'
}

# Passes the server's lines on. It ignores Ctrl-C, so as to outlast the server.
follow_log() {
  trap '' INT
  while IFS= read -r line; do
    printf '%s\n' "$line"
    if [[ $line =~ ^Kiln\ is\ ready\ at\ ([^ ]+) ]]; then
      show_request "${BASH_REMATCH[1]}"
      exec cat
    fi
  done
}

exec "$kiln" serve "$here/digits.onnx" --http-port "$port" > >(follow_log)
