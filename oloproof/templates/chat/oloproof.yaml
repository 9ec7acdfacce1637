# A prompt file and a chat model, with no code. It needs OPENAI_API_KEY, or another provider.
version: 1
project: ticket-routing
dataset: data/tickets.jsonl

system:
  name: ticket-router
  chat:
    # Or anthropic, gemini, azure_openai, bedrock, openrouter, ollama, vllm or llama_cpp.
    provider: openai
    model: gpt-5.5
    system_prompt_file: prompt.md
    user: "{{input.ticket}}"

evaluators:
  - {type: exact_match, criterion: right_team, expected_field: team}
