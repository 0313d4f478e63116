// Both ends of a WebSocket, on Node's `ws`.
//   server FD CERTIFICATE   echoes, and prints what it hears as JSON lines
//   client URL OPTIONS      sends each JSON line of its input, and prints what happens
const WebSocket = require("/home/clients/node_modules/ws");
const fs = require("fs");
const say = (event) => console.log(JSON.stringify(event));
const show = (data, binary) => ({ [binary ? "binary" : "text"]: String(data) });

function serve(fd, certificate) {
  const pem = fs.readFileSync(certificate);
  // It offers HTTP/2 too, as large sites do.
  const web = require("http2").createSecureServer({ key: pem, cert: pem, allowHTTP1: true });
  const server = new WebSocket.Server({ server: web, perMessageDeflate: { threshold: 0 } });
  server.on("connection", (socket, request) => {
    const key = request.headers["x-key"];
    socket.on("message", (data, binary) => {
      if (!request.url.includes("quiet")) say(show(data.subarray(0, 200), binary));
      if (String(data.subarray(0, 5)) !== "leak") return socket.send(data, { binary });
      socket.send(`<${key.slice(0, 9)}`, { fin: false });
      socket.ping(key);
      socket.send(`${key.slice(9)}>`);
      socket.send(Buffer.from(key));
      socket.close(4000, key);
    });
    socket.on("error", (error) => say({ error: error.message }));
  });
  web.listen({ fd: Number(fd) });
}

function call(url, options) {
  const headers = process.env.KEY ? { "X-Key": process.env.KEY } : {};
  const socket = new WebSocket(url, { headers, ...JSON.parse(options) });
  socket.on("open", () => say({ open: socket.extensions }));
  const print = (data, binary) => say(show(data, binary));
  let heard = print;
  // Sends the text each time that it comes back, and prints only the count, or a wrong answer.
  const bounce = (text, echoes, count = 0) => (data, binary) => {
    if (String(data) === text && ++count < echoes) return socket.send(text);
    heard = print;
    say(count === echoes ? { echoes } : show(data, binary));
  };
  socket.on("message", (data, binary) => heard(data, binary));
  socket.on("ping", (data) => say({ ping: String(data) }));
  socket.on("pong", (data) => say({ pong: String(data) }));
  socket.on("error", (error) => say({ error: error.message }));
  socket.on("close", (code, reason) => say({ close: code, reason: String(reason) }));
  require("readline").createInterface(process.stdin).on("line", (line) => {
    const { data, ping, echoes, ...how } = JSON.parse(line);
    if (echoes) heard = bounce(data, echoes);
    if (ping) socket.ping(ping);
    else socket.send(data, how);
  });
}

(process.argv[2] === "server" ? serve : call)(...process.argv.slice(3));
