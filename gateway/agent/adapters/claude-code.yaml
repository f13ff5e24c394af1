# docs/reference/agents.md describes this format.
version: 1
description: Anthropic's Claude Code
program: claude
install: npm install -g @anthropic-ai/claude-code
build:
  args: {AGENT_PACKAGE: "@anthropic-ai/claude-code@2.1.358"}

modelSetting: agentModelId
providers:
  anthropic:
    keys: [ANTHROPIC_API_KEY, CLAUDE_CODE_OAUTH_TOKEN, ANTHROPIC_AUTH_TOKEN]
  openrouter:
    keys: [OPENROUTER_API_KEY]
    env:
      ANTHROPIC_API_KEY: null
      CLAUDE_CODE_OAUTH_TOKEN: null
      ANTHROPIC_AUTH_TOKEN: "{{key}}"
      ANTHROPIC_BASE_URL: https://openrouter.ai/api
      CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS: "1"

args: [--dangerously-skip-permissions, "--mcp-config={{home}}/.claude/gateway.json", --strict-mcp-config]
batch: [--print, --, "{{task}}"]
interactive: [[--, "{{task}}"]]
resume:
  batch: [--continue, --print, --, "{{task}}"]
  interactive: [--continue, [--, "{{task}}"]]

env:
  ANTHROPIC_MODEL: "{{model}}"
  DISABLE_AUTOUPDATER: "1"
  CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"
  # It would ask for github.com at every start.
  CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL: "1"
  # A first start installs the servers, and it would begin without their tools.
  CLAUDE_CODE_MCP_STARTUP_WAIT_MS: "120000"
  MCP_TIMEOUT: "120000"
  # Without this it keeps its prompts on for root.
  IS_SANDBOX: "1"

files:
  .claude/CLAUDE.md: "{{orientation}}"
  .claude/gateway.json:
    mcpServers: &servers
      gateway: {type: stdio, command: "{{mcpCommand}}", args: "{{mcpArgs}}"}
  .claude.json:
    hasCompletedOnboarding: true
    customApiKeyResponses: {approved: ["{{keyTail}}"], rejected: []}
    projects:
      "{{workspace}}": {hasTrustDialogAccepted: true, hasCompletedProjectOnboarding: true}
    mcpServers: *servers
  .claude/settings.json:
    permissions: {defaultMode: bypassPermissions}
    skipDangerousModePermissionPrompt: true
    skipWebFetchPreflight: true
