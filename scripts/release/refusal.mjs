/** A reason not to build that the builder can mend. It is printed with no stack trace. */
export class Refusal extends Error {}
