# `default`, with every change denied.
version: 1
extends: default
workspaceReadOnly: true

rules:
  - name: deny-changes
    if: {effect: [local, remote]}
    then: deny
    reason: The policy is read-only.
  - name: deny-unknown-tool
    if: {effect: unknown}
    then: deny
    reason: The policy is read-only, and this tool is not known to be.
