// Loaded before every Node.js program of these tests: it may connect to 127.0.0.1 and to nothing else.
const net = require("node:net");

const connect = net.Socket.prototype.connect;
net.Socket.prototype.connect = function (...args) {
  const [first, second] = args.flat();
  const host = typeof first === "object" ? first.host : second;
  if (host !== "127.0.0.1") throw new Error(`These tests allow no connection to ${host}`);
  return connect.apply(this, args);
};
