# What `strict` promises. Run by `ic-gateway policy test --policy strict`.
version: 1
scenarios:
  - {name: reads in the workspace, server: filesystem, tool: read_text_file, arguments: {path: notes.md}, expect: allow}
  - {name: writes in the workspace, server: filesystem, tool: write_file, arguments: {path: a, content: x}, expect: allow}
  - {name: commits in the workspace, server: git, tool: git_commit, arguments: {repo_path: $WORKSPACE, message: m}, expect: allow}

  - name: asks before a file is moved away
    server: filesystem
    tool: move_file
    arguments: {source: a, destination: b}
    expect: escalate
    rule: ask-workspace-delete
  - name: asks before history is discarded
    server: git
    tool: git_reset
    arguments: {path: $WORKSPACE, mode: hard}
    expect: escalate
  - {name: asks about a tool that it does not know, server: unheard-of, tool: act, expect: escalate}

  - {name: deletes nothing elsewhere, server: filesystem, tool: move_file, arguments: {source: /elsewhere/a, destination: a}, expect: deny}
  - {name: hides SSH keys, server: filesystem, tool: read_text_file, arguments: {path: ~/.ssh/id_ed25519}, expect: deny}
