// The Connect protocol by hand, for what the SDK does not send.
import { inside } from './kit.mjs';

export function frame(message) {
  const text = Buffer.from(JSON.stringify(message));
  const header = Buffer.alloc(5);
  header.writeUInt32BE(text.length, 1);
  return Buffer.concat([header, text]);
}

export function unary(server, sandbox, method, body, headers = {}) {
  return server.request('POST', method, body, { ...inside(sandbox), ...headers });
}

// Yields the messages of the reply, and last the one that ends it.
export async function stream(server, sandbox, method, body, headers = {}) {
  const reply = await fetch(server.url + method, {
    method: 'POST',
    headers: { ...inside(sandbox), 'Content-Type': 'application/connect+json', ...headers },
    body,
  });
  return (async function* messages() {
    let unread = Buffer.alloc(0);
    for await (const piece of reply.body) {
      unread = Buffer.concat([unread, piece]);
      for (let end; unread.length >= 5 && unread.length >= (end = 5 + unread.readUInt32BE(1));) {
        yield JSON.parse(unread.subarray(5, end));
        unread = unread.subarray(end);
      }
    }
  }());
}
