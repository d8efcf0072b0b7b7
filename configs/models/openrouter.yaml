# runtime run gsm8k --model-config openrouter --model VENDOR/MODEL
base_url: https://openrouter.ai/api/v1
api_key_env: OPENROUTER_API_KEY
reports_cost: true
