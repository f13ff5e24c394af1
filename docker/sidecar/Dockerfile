# The gateway alone, for remote servers and static programs. The context is the folder that holds the
# static `ic-gateway` binary:
#
#   docker build --file docker/sidecar/Dockerfile --tag ic-gateway .

# Lends a shell during the build, and its CA certificates.
ARG BUILD_BASE=alpine:3
# A dynamically linked binary needs a base with its C library, such as debian:bookworm-slim.
ARG BASE=scratch

FROM ${BUILD_BASE} AS files
ARG USER_ID=1000
# A new volume takes its owner and mode from the folder that it is mounted on.
RUN mkdir -p /files/etc/ssl/certs /files/etc/ic-gateway /files/home/gateway/.ironcurtain \
        /files/run/ic /files/tmp /files/workspace \
    && cd /files \
    && cp /etc/ssl/certs/ca-certificates.crt etc/ssl/certs/ \
    && echo '{"mcpServers": {}}' >etc/ic-gateway/servers.json \
    && printf 'root:x:0:0::/root:/bin/sh\ngateway:x:%s:%s::/home/gateway:/bin/sh\n' "$USER_ID" "$USER_ID" >etc/passwd \
    && chown -R "$USER_ID:$USER_ID" home/gateway run/ic workspace \
    && chmod 700 home/gateway/.ironcurtain run/ic \
    && chmod 1777 tmp

FROM ${BASE}
ARG USER_ID=1000
COPY --from=files /files/ /
COPY ic-gateway /usr/local/bin/ic-gateway
USER ${USER_ID}:${USER_ID}
WORKDIR /workspace
ENV HOME=/home/gateway PATH=/usr/local/bin:/usr/bin:/bin IC_GATEWAY_HEALTH_ADDR=127.0.0.1:8080
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=6s --start-period=30s CMD ["ic-gateway", "health"]
ENTRYPOINT ["ic-gateway"]
CMD ["serve", "--config=/etc/ic-gateway/servers.json", "--listen=0.0.0.0:8080"]
