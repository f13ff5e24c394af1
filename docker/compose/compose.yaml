# An agent with no network and no real key, whose only way out is the gateway. See docs/deploying.md.
#
#   docker compose run --rm agent                        the agent, in your terminal
#   docker compose exec gateway ic-gateway approvals     its escalations, in another

x-hardened: &hardened
  pull_policy: never
  init: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges]

services:
  gateway:
    <<: *hardened
    image: ic-gateway-tools
    command:
      - serve
      - --config=/etc/ic-gateway/servers.json
      - --listen=unix:/run/ic/mcp.sock
      - --proxy-listen=unix:/run/ic/proxy.sock
      - --agent-env=/run/ic/agent.env
      - --protect=/run/ic
      # For the health check.
      - --listen=127.0.0.1:8080
    environment:
      - ANTHROPIC_API_KEY
      - ANTHROPIC_BASE_URL
      - npm_config_registry
      - UV_DEFAULT_INDEX
    read_only: true
    tmpfs: [/tmp]
    volumes:
      - ./servers.json:/etc/ic-gateway/servers.json:ro
      # Write a folder of the host's in place of `workspace` to work on it. User 1000 must own it.
      - workspace:/workspace
      # The approval socket, the audit log and the CA's key. Never give this to the agent.
      - home:/home/gateway
      - sockets:/run/ic
    healthcheck:
      interval: 2s
    stop_grace_period: 30s

  agent:
    <<: *hardened
    image: ic-gateway-agent
    network_mode: none
    entrypoint:
      - ic-gateway
      - join
      - --agent-env=/run/ic/agent.env
      - --
      - claude
      - '--mcp-config={"mcpServers": {"ic": {"command": "ic-gateway", "args": ["connect", "unix:/run/ic/mcp.sock"]}}}'
      - --dangerously-skip-permissions
    stdin_open: true
    tty: true
    volumes:
      # Read-only, so that it can use the sockets and cannot replace them.
      - sockets:/run/ic:ro
    depends_on:
      # A gateway makes new fakes each time it starts.
      gateway: {condition: service_healthy, restart: true}

volumes:
  home:
  sockets:
  workspace:
