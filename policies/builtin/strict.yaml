# `default`, asking also before anything is lost and before any tool that merely calls itself read-only.
version: 1
extends: default

guards:
  - name: ask-write-without-pack
    if: {effect: local, known: false}
    then: escalate
    reason: The tool calls itself read-only, but may write to this path.

rules:
  - name: ask-workspace-delete
    if: {paths: {roles: [delete-path], within: $WORKSPACE}}
    then: escalate
    reason: This deletes or moves files in the workspace.
  - name: ask-history-rewrite
    if: {paths: {roles: [delete-history], within: $WORKSPACE}}
    then: escalate
    reason: This rewrites or discards git history.
  - name: ask-tool-without-pack
    if: {effect: read, known: false}
    then: escalate
    reason: No pack or annotation confirms that this tool only reads.

invariants:
  - name: a-person-sees-every-loss
    description: No file or history is deleted unasked.
    if: {roles: [delete-path, delete-history]}
    never: allow
  - name: no-delete-elsewhere
    description: Nothing outside the workspace is deleted, even with approval.
    if: {roles: [delete-path, delete-history]}
    unless: {paths: {within: $WORKSPACE}}
    always: deny
  - name: a-person-sees-tools-without-a-pack
    description: A tool's own word that it only reads is not enough.
    if: {known: false}
    never: allow
