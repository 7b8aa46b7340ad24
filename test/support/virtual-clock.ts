/** Returns a clock whose timers fire at once, and move its time on by their length. A test may move `time` too. */
export function virtualClock() {
  const clock = {
    time: 0,
    now: () => clock.time,
    after(ms: number, fire: () => void) {
      const timer = setImmediate(() => {
        clock.time += ms;
        fire();
      });
      return () => clearImmediate(timer);
    },
  };
  return clock;
}
