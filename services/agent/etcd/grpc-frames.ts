/** A byte that says whether the message is compressed, and four for its length. */
const HEAD_BYTES = 5;
/** gRPC's own default. etcd sends a snapshot in pieces of 32 KiB. */
const MESSAGE_BYTES = 4 * 1024 ** 2;

export function framed(message: Buffer): Buffer {
  const frame = Buffer.concat([Buffer.alloc(HEAD_BYTES), message]);
  frame.writeUInt32BE(message.length, 1);
  return frame;
}

/** Cuts the bytes of a gRPC answer into its messages. */
export class Frames {
  #chunks: Buffer[] = [];
  #bytes = 0;
  /** With fewer than this, there is nothing to look at. */
  #needed = HEAD_BYTES;

  /** Gives the messages that this chunk completes. */
  push(chunk: Buffer): Buffer[] {
    this.#chunks.push(chunk);
    this.#bytes += chunk.length;
    if (this.#bytes < this.#needed) return [];
    let rest = this.#chunks.length === 1 ? chunk : Buffer.concat(this.#chunks);
    const messages: Buffer[] = [];
    for (this.#needed = sizeOfFirst(rest); rest.length >= this.#needed; this.#needed = sizeOfFirst(rest)) {
      messages.push(rest.subarray(HEAD_BYTES, this.#needed));
      rest = rest.subarray(this.#needed);
    }
    this.#chunks = rest.length > 0 ? [rest] : [];
    this.#bytes = rest.length;
    return messages;
  }
}

function sizeOfFirst(bytes: Buffer): number {
  if (bytes.length < HEAD_BYTES) return HEAD_BYTES;
  const length = bytes.readUInt32BE(1);
  if (bytes[0] !== 0 || length > MESSAGE_BYTES) throw new Error('what answers is no etcd');
  return HEAD_BYTES + length;
}
