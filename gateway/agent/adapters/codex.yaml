# docs/reference/agents.md describes this format.
version: 1
description: OpenAI's Codex
program: codex
install: npm install -g @openai/codex
build:
  args: {AGENT_PACKAGE: "@openai/codex@0.177.3"}

modelSetting: agentModelId
providers:
  openai:
    keys: [OPENAI_API_KEY]
    files:
      .codex/config.toml:
        model_providers:
          gateway: {name: OpenAI, base_url: "https://api.openai.com/v1", env_key: OPENAI_API_KEY}
  openrouter:
    keys: [OPENROUTER_API_KEY]
    model: openai/gpt-5
    files:
      .codex/config.toml:
        model_providers:
          gateway: {name: OpenRouter, base_url: "https://openrouter.ai/api/v1", env_key: OPENROUTER_API_KEY}

# It fetches announcements at every interactive start, and no setting stops that.
unaskedDomains: [raw.githubusercontent.com]

batch: [exec, --skip-git-repo-check, --, "{{task}}"]
interactive: [--no-daemon, [--, "{{task}}"]]
resume:
  batch: [exec, --skip-git-repo-check, resume, --last, --, "{{task}}"]
  interactive: [resume, --no-daemon, --last, --include-non-interactive, [--, "{{task}}"]]

files:
  .codex/config.toml:
    model: "{{model}}"
    model_provider: gateway
    approval_policy: never
    sandbox_mode: danger-full-access
    developer_instructions: "{{orientation}}"
    check_for_update_on_startup: false
    web_search: disabled
    analytics: {enabled: false}
    features: {plugins: false}
    projects:
      "{{workspace}}": {trust_level: trusted}
    mcp_servers:
      gateway:
        command: "{{mcpCommand}}"
        args: "{{mcpArgs}}"
        env_vars: [IC_GATEWAY_URL, IC_GATEWAY_TOKEN]
        required: true
        startup_timeout_sec: 120
        tool_timeout_sec: 900
        default_tools_approval_mode: approve
