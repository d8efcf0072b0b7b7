name: calculator
command: [python3, "{files}/agent.py", "{answer_path}"]
files: .
