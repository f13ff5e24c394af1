# docs/reference/agents.md describes this format.
version: 1
description: Goose, from the Agentic AI Foundation
program: goose
install: see Goose's guide to installing its CLI
build:
  args: {AGENT_PACKAGE: "@aaif/goose-binary-linux-x64@1.52.0"}

providerSetting: gooseProvider
modelSetting: gooseModel
providers:
  anthropic: {keys: [ANTHROPIC_API_KEY], model: claude-sonnet-4-6}
  openai: {keys: [OPENAI_API_KEY], model: gpt-5}
  google: {keys: [GOOGLE_API_KEY], model: gemini-2.5-pro}
  openrouter: {keys: [OPENROUTER_API_KEY], model: anthropic/claude-sonnet-4.6}

batch: [run, --name=ic-gateway, --quiet, "--text={{task}}"]
interactive: [session, --name=ic-gateway]
interactiveTask: [run, --name=ic-gateway, --interactive, "--text={{task}}"]
resume:
  batch: [run, --name=ic-gateway, --resume, --quiet, "--text={{task}}"]
  interactive: [session, --name=ic-gateway, --resume, --history]
  interactiveTask: [run, --name=ic-gateway, --resume, --interactive, "--text={{task}}"]

env:
  GOOSE_PROVIDER: "{{provider}}"
  GOOSE_MODEL: "{{model}}"
  GOOSE_MODE: auto
  GOOSE_DISABLE_KEYRING: "1"

files:
  .config/goose/.goosehints: "{{orientation}}"
  .config/goose/config.yaml:
    GOOSE_TELEMETRY_ENABLED: false
    extensions:
      developer: {name: developer, type: builtin, enabled: true, timeout: 600}
      gateway: {name: gateway, type: stdio, enabled: true, cmd: "{{mcpCommand}}", args: "{{mcpArgs}}", timeout: 900}
