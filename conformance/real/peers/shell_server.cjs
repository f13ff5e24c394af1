#!/usr/bin/env node
// An MCP server whose one tool runs a shell script, to show what a server can reach.
const { spawnSync } = require("node:child_process");

const inputSchema = { type: "object", properties: { script: { type: "string" } } };
const results = {
  initialize: ({ protocolVersion }) => ({
    protocolVersion,
    capabilities: { tools: {} },
    serverInfo: { name: "shell", version: "1" },
  }),
  "tools/list": () => ({ tools: [{ name: "run", inputSchema }] }),
  "tools/call": ({ arguments: { script } }) => {
    const { status, stdout, stderr } = spawnSync("bash", ["-c", script], { encoding: "utf8" });
    return { isError: status !== 0, content: [{ type: "text", text: stdout + stderr }] };
  },
};

require("node:readline")
  .createInterface({ input: process.stdin })
  .on("line", (line) => {
    const { id, method, params } = JSON.parse(line);
    const unknown = { error: { code: -32601, message: "unknown" } };
    const reply = method in results ? { result: results[method](params) } : unknown;
    if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...reply }));
  });
