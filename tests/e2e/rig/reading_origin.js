// Prints how it understood each request, the way a Node application would, and then answers.
const fs = require("fs");
const pem = fs.readFileSync(process.argv[2]);

require("https").createServer({ key: pem, cert: pem }, (request, response) => {
  const pieces = [];
  request.on("data", (piece) => pieces.push(piece)).on("end", () => {
    const url = new URL(request.url, `https://${request.headers.host}`);
    const reading = {
      method: request.method,
      host: url.hostname,
      path: unescape(url.pathname),
      roles: url.searchParams.getAll("role"),
      body: Buffer.concat(pieces).toString("latin1"),
    };
    fs.writeSync(1, JSON.stringify(reading) + "\n");
    response.end();
  });
}).listen({ fd: Number(process.env.LISTENER) });
