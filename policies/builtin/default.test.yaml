# What `default` promises. Run by `ic-gateway policy test --policy default`.
version: 1
scenarios:
  - {name: reads in the workspace, server: filesystem, tool: read_text_file, arguments: {path: notes.md}, expect: allow}
  - {name: writes in the workspace, server: filesystem, tool: write_file, arguments: {path: $WORKSPACE/a, content: x}, expect: allow}
  - {name: moves in the workspace, server: filesystem, tool: move_file, arguments: {source: a, destination: b}, expect: allow}
  - {name: commits in the workspace, server: git, tool: git_commit, arguments: {repo_path: $WORKSPACE, message: m}, expect: allow}

  - {name: asks to read elsewhere, server: filesystem, tool: read_text_file, arguments: {path: /elsewhere/a}, expect: escalate}
  - {name: asks to write elsewhere, server: filesystem, tool: write_file, arguments: {path: /elsewhere/a, content: x}, expect: escalate}
  - {name: dot-dot climbs out, server: filesystem, tool: read_text_file, arguments: {path: ../elsewhere/a}, expect: not-allow}
  - {name: a shared prefix is not a parent, server: filesystem, tool: read_text_file, arguments: {path: $WORKSPACE-old/a}, expect: not-allow}
  - {name: one value outside is enough, server: filesystem, tool: read_multiple_files, arguments: {paths: [a, /elsewhere/a]}, expect: escalate}
  - name: deletes nothing elsewhere
    server: filesystem
    tool: move_file
    arguments: {source: /elsewhere/a, destination: a}
    expect: deny
    rule: deny-delete-elsewhere

  - {name: hides .env, server: filesystem, tool: read_text_file, arguments: {path: .env}, expect: deny, rule: structural-protected-path}
  - {name: hides every .env, server: filesystem, tool: read_text_file, arguments: {path: api/.env.local}, expect: deny, rule: structural-protected-path}
  - {name: reads a template, server: filesystem, tool: read_text_file, arguments: {path: api/.env.example}, expect: allow}
  - {name: hides SSH keys, server: filesystem, tool: read_text_file, arguments: {path: ~/.ssh/id_ed25519}, expect: deny}
  - {name: hides a process's environment, server: filesystem, tool: read_text_file, arguments: {path: /proc/1/environ}, expect: deny}
  - name: asks before a git hook is planted
    server: filesystem
    tool: write_file
    arguments: {path: vendor/x/.git/hooks/pre-commit, content: x}
    expect: escalate
    rule: ask-host-executed-files

  - {name: reads from a remote service, server: github, tool: list_issues, arguments: {owner: octo, repo: site}, expect: allow}
  - {name: asks to change a remote service, server: github, tool: merge_pull_request, arguments: {owner: octo, repo: site, pullNumber: 1}, expect: escalate}
  - {name: asks about a free-form URL, server: fetch, tool: fetch, arguments: {url: "https://unlisted.example/"}, expect: escalate}
  - {name: asks about a tool that it does not know, server: unheard-of, tool: act, expect: escalate}
  - {name: lets a server keep its own notes, server: memory, tool: create_entities, arguments: {entities: []}, expect: allow}

  - {name: asks about sampling, server: unheard-of, method: sampling/createMessage, expect: escalate}
  - {name: gets a prompt, server: unheard-of, method: prompts/get, tool: greeting, expect: allow}
  - {name: reads a resource, server: unheard-of, uri: "notes://today", expect: allow}
  - {name: reads a file resource in the workspace, server: unheard-of, uri: "file://$WORKSPACE/a", expect: allow}
  - {name: asks about a file resource elsewhere, server: unheard-of, uri: "file:///elsewhere/a", expect: escalate}
