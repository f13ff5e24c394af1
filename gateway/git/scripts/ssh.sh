#!/bin/sh
# The ssh that git runs. It reaches hosts through the gateway's proxy, and says how to get a key if it has none.
files=${0%-ssh}
if [ -n "$SSH_AUTH_SOCK" ]; then
  set -- -F "$files-ssh-hosts" -o "UserKnownHostsFile=\"$files-known-hosts\"" "$@"
fi
if [ -n "$https_proxy" ] && command -v bash >/dev/null; then
  set -- -o "ProxyCommand=bash \"$files-tunnel\" %h %p" "$@"
fi
ssh "$@" && exit
status=$?
if [ $status = 255 ] && [ -z "$SSH_AUTH_SOCK" ]; then
  echo "ic-gateway: your SSH keys are outside the sandbox. To use them through your agent, pass --ssh-agent" >&2
fi
exit $status
