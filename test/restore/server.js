// Counts requests. It keeps a connection to itself, a timer and a child, and uses them after "go".
const { spawn } = require("child_process");
const fs = require("fs");
const http = require("http");

const agent = new http.Agent({ keepAlive: true });
const child = spawn("cat");
let requests = 0;

const server = http.createServer({ keepAliveTimeout: 0 }, (request, reply) => {
  reply.end(`request ${++requests}\n`);
});

function ask() {
  return new Promise((resolve) => {
    const request = http.get("http://127.0.0.1:8000", { agent }, (reply) => {
      reply.resume().on("end", () => resolve(request.reusedSocket));
    });
  });
}

server.listen(8000, async () => {
  await ask();
  await fs.promises.writeFile("ready", "");
  while (!fs.existsSync("go")) await new Promise((resolve) => setTimeout(resolve, 10));
  console.log("same connection", await ask());
  child.stdout.pipe(process.stdout);
  child.stdin.end("same child\n");
  child.on("close", () => {
    agent.destroy();
    server.close();
  });
});
