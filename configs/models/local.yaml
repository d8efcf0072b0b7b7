# vLLM, llama.cpp, `transformers serve` and the like, on this machine.
# runtime run gsm8k --model-config local --model MODEL
base_url: http://127.0.0.1:8000/v1
api_key_env: null
max_output_tokens: 2048
prices: {input: 0, output: 0}
