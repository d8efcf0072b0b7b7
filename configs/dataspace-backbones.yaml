# DataSpace's six backbones under one agent, with the baseline's limits (the defaults).
# runtime run --config configs/dataspace-backbones.yaml --data RELEASE
benchmarks: [dataspace]
harnesses: [react]
models:
  - preset: dataspace/grok-4.5
  - preset: dataspace/gpt-5.6-sol
  - preset: dataspace/kimi-k3
  - preset: dataspace/mimo-v2.5
  - preset: dataspace/claude-sonnet-5
  - preset: dataspace/minimax-m3
concurrency: 6
