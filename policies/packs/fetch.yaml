# mcp-server-fetch 2026.10.24
name: fetch
tools:
  fetch: {args: {url: fetch-url}}
