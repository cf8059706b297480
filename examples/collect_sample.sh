#!/usr/bin/env bash
# Collects the sample in doxasim/sample, in about 20 minutes on one core.   examples/collect_sample.sh [FOLDER]
set -euo pipefail
out=${1:-out/sample}
model=(--model HuggingFaceTB/SmolLM2-360M-Instruct --topic ai_dangers --max-tokens 20 --temperature 0.7 --batch-size 64
  --dtype bfloat16 --keep-cut-off)
society=(--links 2 --minority 0.4 --homophily 0.5)

doxasim collect network "${model[@]}" "${society[@]}" --aware --agents 10 --sweeps 4 --repeats 7 -o "$out/network"
doxasim collect dyads "${model[@]}" --repeats 1 --rounds 2 -o "$out/dyads"
doxasim collect network "${model[@]}" "${society[@]}" --protocol dyad --rounds 2 --agents 5 --sweeps 2 --repeats 3 \
  -o "$out/dyad-network"
doxasim collect debates "${model[@]}" --repeats 1 -o "$out/debates"
