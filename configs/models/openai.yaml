# runtime run gsm8k --model-config openai --model MODEL
base_url: https://api.openai.com/v1
api_key_env: OPENAI_API_KEY
output_limit_field: max_completion_tokens
# OpenAI reports tokens and no cost. For costs and cost caps, copy this file and add your
# model's prices, in dollars per million tokens:
# prices: {input: 2.00, cached_input: 0.50, output: 8.00}
