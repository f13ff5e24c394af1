# What `allow-all` promises. Run by `ic-gateway policy test --policy allow-all`.
version: 1
scenarios:
  - {name: writes elsewhere, server: filesystem, tool: write_file, arguments: {path: /elsewhere/a, content: x}, expect: allow}
  - {name: deletes elsewhere, server: filesystem, tool: move_file, arguments: {source: /elsewhere/a, destination: a}, expect: allow}
  - {name: fetches any URL, server: fetch, tool: fetch, arguments: {url: "https://unlisted.example/"}, expect: allow}
  - {name: runs any tool, server: unheard-of, tool: act, expect: allow}
  - {name: lets a server sample, server: unheard-of, method: sampling/createMessage, expect: allow}

  - {name: still hides .env, server: filesystem, tool: read_text_file, arguments: {path: .env}, expect: deny, rule: structural-protected-path}
  - {name: still keeps .env in place, server: filesystem, tool: move_file, arguments: {source: $WORKSPACE, destination: /elsewhere}, expect: deny}
