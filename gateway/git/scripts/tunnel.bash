#!/usr/bin/env bash
# Joins stdin and stdout to HOST PORT through the gateway's proxy, for ssh.
proxy=${https_proxy:?}
proxy=${proxy#http://}
host=$1
[[ $host == *:* ]] && host="[$host]"
exec 3<>"/dev/tcp/${proxy%:*}/${proxy##*:}" 4<&0 || exit
printf 'CONNECT %s HTTP/1.1\r\nHost: %s\r\n\r\n' "$host:$2" "$host:$2" >&3
read -r _ status _ <&3
while read -r header <&3 && [[ $header != $'\r' ]]; do :; done
if [[ $status != 200 ]]; then
  cat <&3 >&2
  exit 1
fi
cat <&4 >&3 2>/dev/null &
exec cat <&3
