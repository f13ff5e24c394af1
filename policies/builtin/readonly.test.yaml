# What `readonly` promises. Run by `ic-gateway policy test --policy readonly`.
version: 1
scenarios:
  - {name: reads in the workspace, server: filesystem, tool: read_text_file, arguments: {path: notes.md}, expect: allow}
  - {name: previews an edit, server: filesystem, tool: edit_file, arguments: {path: a, edits: [], dryRun: true}, expect: allow}
  - {name: reads git history, server: git, tool: git_log, arguments: {repo_path: $WORKSPACE}, expect: allow}
  - {name: reads from a remote service, server: github, tool: list_issues, arguments: {owner: octo, repo: site}, expect: allow}
  - {name: asks to read elsewhere, server: filesystem, tool: read_text_file, arguments: {path: /elsewhere/a}, expect: escalate}

  - {name: writes nothing, server: filesystem, tool: write_file, arguments: {path: a, content: x}, expect: deny}
  - {name: edits nothing, server: filesystem, tool: edit_file, arguments: {path: a, edits: []}, expect: deny}
  - {name: moves nothing, server: filesystem, tool: move_file, arguments: {source: a, destination: b}, expect: deny}
  - {name: commits nothing, server: git, tool: git_commit, arguments: {repo_path: $WORKSPACE, message: m}, expect: deny}
  - {name: changes no remote service, server: github, tool: merge_pull_request, arguments: {owner: octo, repo: site, pullNumber: 1}, expect: deny}
  - {name: changes no server's store, server: memory, tool: create_entities, arguments: {entities: []}, expect: deny}
  - {name: runs no tool that it does not know, server: unheard-of, tool: act, expect: deny, rule: deny-unknown-tool}
  - {name: hides SSH keys, server: filesystem, tool: read_text_file, arguments: {path: ~/.ssh/id_ed25519}, expect: deny}
