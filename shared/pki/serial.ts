import { randomBytes } from 'node:crypto';

// Every certificate is valid from the same date, so its serial number says when it was issued.

/** The first byte of such a serial number. Those of the first release begin with 1, and are otherwise random. */
const DATED = 2;
const SECONDS_BYTES = 5;
const RANDOM_BYTES = 14;

export function newSerial(issued: Date): Buffer {
  const seconds = Buffer.alloc(SECONDS_BYTES);
  seconds.writeUIntBE(Math.max(0, Math.floor(issued.getTime() / 1000)), 0, SECONDS_BYTES);
  return Buffer.concat([Buffer.from([DATED]), seconds, randomBytes(RANDOM_BYTES)]);
}

/** When the certificate with this serial number, in hex, was issued. Undefined if the number does not say. */
export function issuedAtOf(serialNumber: string): Date | undefined {
  const serial = Buffer.from(serialNumber, 'hex');
  if (serial.length !== 1 + SECONDS_BYTES + RANDOM_BYTES || serial[0] !== DATED) return undefined;
  return new Date(serial.readUIntBE(1, SECONDS_BYTES) * 1000);
}
