import { realpath } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import type { Grant } from '../../../shared/contracts/access.ts';
import { isUnderWay, SecretRotation } from '../../../shared/contracts/secret-rotation.ts';
import { grantFile } from '../../../shared/domain/access/files.ts';
import type { Secret } from '../../../shared/pki/secret.ts';
import { openServerSecret } from '../../../shared/pki/secret-file.ts';
import { readJson, replaceFile, writeJson } from '../../../shared/runtime/files.ts';

export const ROTATION_FILE = 'secret-rotation.json';

/** Says which secret each part of the bus is derived from. Outside a rotation, they all use the same one. */
export interface BusSecrets {
  /** The passwords that are handed out, and the servers' own, come from this. */
  active: Secret;
  /** The servers can log in with a password from any of these. */
  servers: Secret[];
  /** Returns the secret from which an earlier password of this grant still works, if there is one. */
  retiringFor(grant: Grant): Secret | undefined;
  /** The bus's certificate comes from this one's CA. */
  identity: Secret;
  /** Clients and nodes trust the CAs of these. */
  trusted: Secret[];
  /** This changes whenever any of the above does. */
  version: string;
}

export const onlySecret = (secret: Secret): BusSecrets => ({
  active: secret,
  servers: [secret],
  retiringFor: () => undefined,
  identity: secret,
  trusted: [secret],
  version: secret.id,
});

export function fileId(grant: Grant): string {
  const { series, number } = grantFile(grant);
  return `${series}.${number}`;
}

/** A server's secret, and its record of the latest rotation. */
export class SecretStore {
  readonly path: string;
  readonly #dir: string;
  #secret: Secret;
  #rotation: SecretRotation | undefined;

  private constructor(dir: string, path: string, secret: Secret, rotation: SecretRotation | undefined) {
    this.#dir = dir;
    this.path = path;
    this.#secret = secret;
    this.#rotation = rotation;
  }

  /** Takes the same arguments as `openServerSecret`. */
  static async open(dir: string, file = join(dir, 'secret'), matches?: (secret: Secret) => boolean) {
    const secret = await openServerSecret(dir, file, matches);
    const stored = await readJson(join(dir, ROTATION_FILE), SecretRotation);
    // The record is written before the secret, so after a crash it may be about a secret that was never stored.
    const rotation = stored?.secret === secret.id || stored?.phase === 'cancelled' ? stored : undefined;
    const hasEnded = isUnderWay(rotation) && !secret.retiring;
    const store = new SecretStore(
      dir,
      resolve(file),
      secret,
      rotation && hasEnded ? { ...rotation, phase: 'done' } : rotation,
    );
    if (rotation && !isUnderWay(rotation) && rotation.secret === secret.id && secret.retiring)
      await store.save(secret, rotation);
    return store;
  }

  /** The secret as its file has it. */
  get secret(): Secret {
    return this.#secret;
  }

  get rotation(): SecretRotation | undefined {
    return this.#rotation;
  }

  /** The secret that new keys and passwords come from. Until every server has a new one, that is the old one. */
  readonly active = (): Secret => this.onBus.active;

  get onBus(): BusSecrets {
    const { secret, rotation } = this;
    const { retiring } = secret;
    if (!retiring) return onlySecret(secret);
    const { phase = 'share', number = 0, awaited = {} } = rotation?.secret === secret.id ? rotation : {};
    const both = { ...onlySecret(secret), trusted: [secret, retiring], version: `${secret.id}.${number}` };
    switch (phase) {
      case 'share':
        return { ...both, active: retiring, servers: [retiring, secret], identity: retiring };
      case 'logins': {
        const retiringFor = (grant: Grant) => (awaited[grant.name] === fileId(grant) ? retiring : undefined);
        return { ...both, retiringFor, identity: retiring };
      }
      case 'bus':
        return both;
      default:
        return onlySecret(secret);
    }
  }

  /** Stores a rotation, and the secret that it is about. One that has ended leaves only one of its two secrets. */
  async save(rotated: Secret, rotation: SecretRotation): Promise<void> {
    let secret = rotated;
    if (rotation.phase === 'done') secret = rotated.withoutRetiring();
    if (rotation.phase === 'cancelled') secret = rotated.retiring ?? rotated;
    await writeJson(join(this.#dir, ROTATION_FILE), rotation);
    if (secret.reveal() !== this.#secret.reveal()) {
      // Several servers on one machine may share the file.
      await replaceFile(await realpath(this.path), `${secret.reveal()}\n`, { draft: `${process.pid}.draft` });
      await openServerSecret(this.#dir, this.path);
    }
    this.#secret = secret;
    this.#rotation = rotation;
  }
}
