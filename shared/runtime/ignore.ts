/** Handles a failure or an event that needs nothing done, because it does not matter or is reported in another way. */
export const ignore = (): undefined => undefined;
