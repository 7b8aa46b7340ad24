import { QuorateError } from '../../../shared/contracts/errors.ts';
import type { QuotaLimits } from './limits.ts';

export interface HttpCaller {
  address: string;
  /** Distinguishes the caller from others at its address, as far as that is possible. */
  id: string;
}

interface Holder extends HttpCaller {
  /** Ends the holder's work if it is no longer useful, and returns whether it did. */
  tryEvict?: (() => boolean) | undefined;
}

/** Counts what callers hold at a time, and refuses a caller that has reached a limit. */
export class Quota {
  readonly #what: string;
  readonly #limits: QuotaLimits;
  /** The holders, oldest first. */
  readonly #holders = new Set<Holder>();

  /** `what` names the resource in messages, in the plural: "open streams". */
  constructor(what: string, limits: QuotaLimits) {
    this.#what = what;
    this.#limits = limits;
  }

  get held(): number {
    return this.#holders.size;
  }

  /** Takes one place until the returned function is called, or throws `busy`. */
  take(caller: HttpCaller, tryEvict?: () => boolean): () => void {
    const all = [...this.#holders];
    const sameAddress = all.filter(({ address }) => address === caller.address);
    const scopes = [
      {
        holders: sameAddress.filter(({ id }) => id === caller.id),
        most: this.#limits.caller,
        who: 'one caller',
      },
      { holders: sameAddress, most: this.#limits.address, who: `the callers at ${caller.address}` },
      { holders: all, most: this.#limits.all, who: 'all callers together' },
    ];
    const full = scopes.find(({ holders, most }) => holders.length >= most);
    if (full) {
      const ended = full.holders.find((holder) => holder.tryEvict?.());
      if (!ended) {
        throw new QuorateError({
          code: 'busy',
          message: `the limit of ${full.most} ${this.#what} for ${full.who} is reached`,
          hint: 'Ask again when one has ended. See "Limits" in docs/http.md.',
        });
      }
      this.#holders.delete(ended);
    }
    const holder: Holder = { ...caller, tryEvict };
    this.#holders.add(holder);
    return () => void this.#holders.delete(holder);
  }
}
