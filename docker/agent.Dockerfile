# The image of an agent that npm distributes. `ic-gateway start` builds it on first use, with the adapter's
# `build.args`. The gateway mounts its own executable, so nothing of it is installed here.
ARG BASE=node:22-bookworm-slim
FROM ${BASE}

# Debian's packages; empty for a base that has all that the agent needs.
ARG SYSTEM_PACKAGES="build-essential ca-certificates curl git jq less openssh-client procps python3 python3-pip python3-venv ripgrep unzip"
RUN if [ -n "${SYSTEM_PACKAGES}" ]; then \
      apt-get update \
      && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends ${SYSTEM_PACKAGES} \
      && rm -rf /var/lib/apt/lists/*; \
    fi

ARG AGENT_PACKAGE
ARG AGENT_PROGRAM
ARG NPM_CONFIG_REGISTRY
# A package may ship its program under another command's name.
RUN npm install --global --prefix=/usr/local --cache=/tmp/npm --no-audit --no-fund "${AGENT_PACKAGE}" \
    && rm -rf /tmp/npm \
    && if ! command -v "${AGENT_PROGRAM}"; then \
      ln -s "$(find /usr/local/lib/node_modules -type f -name "${AGENT_PROGRAM}" -print -quit)" \
        "/usr/local/bin/${AGENT_PROGRAM}"; \
    fi \
    && command -v "${AGENT_PROGRAM}"

# The agent is not root, so what it installs goes to its home, which --resume keeps.
ENV LANG=C.UTF-8 \
    SHELL=/bin/bash \
    NPM_CONFIG_PREFIX=/home/agent/.local \
    PIP_BREAK_SYSTEM_PACKAGES=1 \
    PATH=${PATH}:/home/agent/.local/bin
