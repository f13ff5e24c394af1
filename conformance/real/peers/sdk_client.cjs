// Exercises `server-everything` through the official TypeScript SDK, and prints what it saw as JSON.
//
// Usage: sdk_client.cjs stdio COMMAND... | sse URL | http URL. The bearer token is $TOKEN.

const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { SSEClientTransport } = require("@modelcontextprotocol/sdk/client/sse.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");
const { StreamableHTTPClientTransport } = require("@modelcontextprotocol/sdk/client/streamableHttp.js");
const { CreateMessageRequestSchema, ElicitRequestSchema } = require("@modelcontextprotocol/sdk/types.js");

function transport([kind, target, ...args]) {
  if (kind === "stdio") return new StdioClientTransport({ command: target, args });
  const options = { requestInit: { headers: { Authorization: `Bearer ${process.env.TOKEN}` } } };
  return new (kind === "sse" ? SSEClientTransport : StreamableHTTPClientTransport)(new URL(target), options);
}

async function main() {
  const client = new Client({ name: "check", version: "1" }, { capabilities: { sampling: {}, elicitation: {} } });
  client.setRequestHandler(CreateMessageRequestSchema, () => ({
    role: "assistant",
    model: "mock",
    content: { type: "text", text: "sampled words" },
  }));
  client.setRequestHandler(ElicitRequestSchema, () => ({ action: "accept", content: { name: "Ada" } }));
  await client.connect(transport(process.argv.slice(2)));

  const progress = [];
  const options = { onprogress: (report) => progress.push(report.progress) };
  const call = async (tool, given) => {
    const result = await client.callTool({ name: `all__${tool}`, arguments: given }, undefined, options);
    return result.content.map((block) => block.text).join("\n");
  };
  const tools = (await client.listTools()).tools.map((tool) => tool.name);
  await call("trigger-long-running-operation", { duration: 0.6, steps: 3 });
  const prompt = await client.getPrompt({ name: "all__args-prompt", arguments: { city: "Oslo" } });
  const resource = await client.readResource({ uri: "demo://resource/dynamic/text/7" });
  const seen = {
    tools,
    progress,
    prompts: (await client.listPrompts()).prompts.map((each) => each.name),
    resources: (await client.listResources()).resources.map((each) => each.uri),
    prompt: prompt.messages[0].content.text,
    resource: resource.contents[0].text,
    echo: await call("echo", { message: "héllo" }),
    sampling: await call("trigger-sampling-request", { prompt: "Say something" }),
    elicitation: await call("trigger-elicitation-request", {}),
  };
  console.log(JSON.stringify(seen));
  await client.close();
}

main();
