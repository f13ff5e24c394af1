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
WORKDIR /home/agent
