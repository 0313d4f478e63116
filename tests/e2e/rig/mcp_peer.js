// The official MCP SDK, as `server` (prints its port, then each tool that runs) or as `client URL`.
const [clients, role, url] = process.argv.slice(2);
const load = require("module").createRequire(clients + "/");
const sdk = (name) => load(`@modelcontextprotocol/sdk/${name}.js`);

async function serve() {
  const server = new (sdk("server/mcp").McpServer)({ name: "notes", version: "1" });
  for (const name of ["read_note", "delete_note"])
    server.registerTool(name, {}, async () => {
      console.log(name);
      return { content: [{ type: "text", text: `ran ${name}` }] };
    });
  const { StreamableHTTPServerTransport } = sdk("server/streamableHttp");
  const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: () => "session" });
  await server.connect(transport);
  const listener = require("http").createServer((...both) => transport.handleRequest(...both));
  listener.listen(0, "127.0.0.1", () => console.log(listener.address().port));
}

async function call() {
  const client = new (sdk("client/index").Client)({ name: "agent", version: "1" });
  const transport = new (sdk("client/streamableHttp").StreamableHTTPClientTransport)(new URL(url));
  await client.connect(transport);
  const run = (name) => client.callTool({ name }).then((r) => r.content[0].text, String);
  const tools = (await client.listTools()).tools.map((tool) => tool.name);
  const results = [await run("delete_note"), await run("read_note")];
  await transport.terminateSession();
  await client.close();
  console.log(JSON.stringify({ tools, results }));
}

(role === "server" ? serve : call)();
