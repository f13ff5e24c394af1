# The gateway with Node, Python and uv, for `npx` and `uvx` servers. Build the image `ic-gateway` first:
#
#   docker build --tag ic-gateway-tools - <docker/sidecar/tools.Dockerfile

ARG GATEWAY_BASE=ic-gateway
ARG NODE_BASE=node:22-bookworm-slim
ARG UV_BASE=astral/uv:latest
ARG PYTHON_BASE=python:3.13-slim-bookworm

FROM ${GATEWAY_BASE} AS gateway
FROM ${NODE_BASE} AS node
FROM ${UV_BASE} AS uv

FROM ${PYTHON_BASE}
ARG USER_ID=1000
COPY --from=node /usr/local/ /usr/local/
COPY --from=uv /uv /uvx /usr/local/bin/
COPY --from=gateway /etc/ic-gateway/ /etc/ic-gateway/
COPY --from=gateway /usr/local/bin/ic-gateway /usr/local/bin/
RUN useradd --non-unique --uid "$USER_ID" --home-dir /home/gateway gateway \
    && install -d -o "$USER_ID" -g "$USER_ID" /home/gateway /workspace \
    && install -d -o "$USER_ID" -g "$USER_ID" -m 700 /home/gateway/.ironcurtain /run/ic
USER ${USER_ID}:${USER_ID}
WORKDIR /workspace
ENV HOME=/home/gateway IC_GATEWAY_HEALTH_ADDR=127.0.0.1:8080
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=6s --start-period=30s CMD ["ic-gateway", "health"]
ENTRYPOINT ["ic-gateway"]
CMD ["serve", "--config=/etc/ic-gateway/servers.json", "--listen=0.0.0.0:8080"]
