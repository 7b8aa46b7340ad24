import { randomBytes } from 'node:crypto';

// Every certificate is valid from the same date, so the time of issue is kept in its serial number.

/** A serial number that holds a time begins with this byte. Those of release 0.1.0 begin with 1 and are random. */
const DATED_PREFIX = 2;
const SECONDS_BYTES = 5;
const RANDOM_BYTES = 14;

/** Returns a serial number in hex. */
export function newSerial(issued: Date): string {
  const seconds = Buffer.alloc(SECONDS_BYTES);
  seconds.writeUIntBE(Math.max(0, Math.floor(issued.getTime() / 1000)), 0, SECONDS_BYTES);
  return Buffer.concat([Buffer.from([DATED_PREFIX]), seconds, randomBytes(RANDOM_BYTES)]).toString('hex');
}

/** Returns the time of issue in a serial number, given in hex, or undefined if the number holds none. */
export function readIssueTime(serialNumber: string): Date | undefined {
  const serial = Buffer.from(serialNumber, 'hex');
  if (serial.length !== 1 + SECONDS_BYTES + RANDOM_BYTES || serial[0] !== DATED_PREFIX) return undefined;
  return new Date(serial.readUIntBE(1, SECONDS_BYTES) * 1000);
}
