interface Timer {
  at: number;
  order: number;
  fire: (() => void) | undefined;
}

const before = (a: Timer, b: Timer) => a.at < b.at || (a.at === b.at && a.order < b.order);

/**
 * Resolves once no promise job is left. That holds because a tick which is queued from a promise job runs after all of
 * them.
 */
const drainMicrotasks = () => new Promise((resolve) => process.nextTick(resolve));

/** Virtual time. It stands still while code runs, and then jumps to the next timer. */
export class Time {
  now = 0;
  readonly #heap: Timer[] = [];
  #order = 0;

  after(ms: number, fire: () => void) {
    const timer: Timer = { at: this.now + Math.max(0, ms), order: this.#order++, fire };
    if (ms !== Infinity) this.#push(timer);
    return () => {
      timer.fire = undefined;
    };
  }

  /** Runs for `ms`, or until `done` returns true. Returns whether it did. */
  async run(ms: number, done = () => false) {
    const end = this.now + ms;
    await undefined;
    for (await drainMicrotasks(); !done(); await drainMicrotasks()) {
      let timer: Timer | undefined;
      while (!timer?.fire) {
        if (this.#heap.length === 0 || this.#heap[0].at > end) {
          this.now = end;
          return false;
        }
        timer = this.#pop();
      }
      this.now = timer.at;
      timer.fire();
    }
    return true;
  }

  /** Runs until a promise has settled, and returns its result. */
  async drive<T>(work: Promise<T>, limitMs = 60_000): Promise<T> {
    let settled = false;
    const mark = () => {
      settled = true;
    };
    work.then(mark, mark);
    if (!(await this.run(limitMs, () => settled)))
      throw new Error(`no result after ${limitMs} ms of virtual time`);
    return work;
  }

  #push(timer: Timer) {
    const heap = this.#heap;
    let index = heap.length;
    for (let parent = (index - 1) >> 1; index > 0 && before(timer, heap[parent]); parent = (index - 1) >> 1) {
      heap[index] = heap[parent];
      index = parent;
    }
    heap[index] = timer;
  }

  #pop() {
    const heap = this.#heap;
    const [first] = heap;
    const last = heap.pop();
    let index = 0;
    for (let child = 1; child < heap.length; child = 2 * index + 1) {
      if (child + 1 < heap.length && before(heap[child + 1], heap[child])) child++;
      if (!before(heap[child], last)) break;
      heap[index] = heap[child];
      index = child;
    }
    if (heap.length > 0) heap[index] = last;
    return first;
  }
}
