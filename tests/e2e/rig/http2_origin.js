// Node's HTTP/2 server on descriptor $LISTENER: http2_origin.js both|h2|clear CERTIFICATE.
// Prints a line of JSON for each request and each reset.
const crypto = require("crypto");
const fs = require("fs");
const http2 = require("http2");

const [mode, certificate] = process.argv.slice(2);
const pem = fs.readFileSync(certificate);
const options = { key: pem, cert: pem, allowHTTP1: mode === "both" };
const server = mode === "clear" ? http2.createServer() : http2.createSecureServer(options);
const note = (record) => fs.writeSync(1, JSON.stringify(record) + "\n");
const block = Buffer.alloc(1 << 16, "0123456789abcdef");
let refusals = 0;

const routes = {
  headers: (request, response) => response.end(JSON.stringify(request.headers)),
  echo(request, response) {
    response.flushHeaders();
    request.on("data", (data) => response.write(data));
    request.on("end", () => {
      response.addTrailers({ "x-got": request.trailers["x-sent"] ?? "nothing" });
      response.end();
    });
  },
  digest(request, response) {
    const hash = crypto.createHash("sha256");
    request.on("data", (data) => hash.update(data));
    request.on("end", () => response.end(hash.digest("hex")));
  },
  blocks(request, response, count) {
    const more = () => (count-- > 0 ? response.write(block, more) : response.end());
    more();
  },
  wait: (request, response) => response.write("waiting"),
  deaf() {},
  reset: (request, response, code) =>
    response.write("half", () => request.stream.session.destroy(code)),
  refuse(request, response, times) {
    if (refusals++ < times) request.stream.close(http2.constants.NGHTTP2_REFUSED_STREAM);
    else response.end("at last");
  },
  goaway(request, response) {
    request.stream.session.close();
    response.end("the last");
  },
};

server.on("request", (request, response) => {
  const { method, url, headers, httpVersion: version } = request;
  note({ method, url, headers, version, peer: request.socket.remotePort });
  request.stream?.on("error", () => {});
  request.stream?.on("close", () => request.stream.rstCode && note({ reset: url }));
  const [, name, number] = url.split("/");
  if (routes[name]) routes[name](request, response, Number(number));
  else response.end(`${method} ${url} over ${version}`);
});
server.on("upgrade", (request, socket) =>
  socket.end("HTTP/1.1 101 Switching\r\nUpgrade: other\r\nConnection: Upgrade\r\n\r\nswitched"),
);
server.on("sessionError", () => {});
server.listen({ fd: Number(process.env.LISTENER) });
