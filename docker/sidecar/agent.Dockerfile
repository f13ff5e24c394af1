# An agent's image, with the gateway's binary for `join` and `connect`. Any agent will do; this is Claude Code.
#
#   docker build --tag ic-gateway-agent - <docker/sidecar/agent.Dockerfile

ARG GATEWAY_BASE=ic-gateway
ARG AGENT_BASE=node:22-bookworm-slim

FROM ${GATEWAY_BASE} AS gateway

FROM ${AGENT_BASE}
ARG INSTALL="npm install --global @anthropic-ai/claude-code"
# The gateway's sockets open only to its own user.
ARG USER_ID=1000
RUN sh -c "$INSTALL" && install -d -o "$USER_ID" -g "$USER_ID" /home/agent
COPY --from=gateway /usr/local/bin/ic-gateway /usr/local/bin/
USER ${USER_ID}:${USER_ID}
ENV HOME=/home/agent
# A first start installs the gateway's servers, and Claude Code would begin without their tools.
ENV CLAUDE_CODE_MCP_STARTUP_WAIT_MS=120000 MCP_TIMEOUT=120000
# Each of these would ask you about a host at every start.
ENV DISABLE_AUTOUPDATER=1 CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 \
    CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL=1
WORKDIR /home/agent
