import type { z } from 'zod';
import { errorMessage, type Refusal, refuse } from './errors.ts';
import { LIMITS } from './limits.ts';

export type Parsed<T> = { ok: true; value: T } | Refusal;

const SHOWN_CHARS = 80;
const SHOWN_ISSUES = 5;

/** Quotes a user's text for a message. The result is escaped, and short however long the text is. */
export function quote(text: string): string {
  return JSON.stringify(text.length > SHOWN_CHARS ? `${text.slice(0, SHOWN_CHARS)}…` : text);
}

function describeIssue(issue: z.core.$ZodIssue, subject: string): string {
  const path = issue.path
    .map((key) => (typeof key === 'number' ? `[${key}]` : `.${String(key).slice(0, SHOWN_CHARS)}`))
    .join('')
    .replace(/^\./, '');
  if (issue.code === 'unrecognized_keys') {
    const fields = issue.keys.slice(0, SHOWN_ISSUES).map(quote).join(', ');
    return `${path || subject}: unknown field ${fields}`;
  }
  return `${path || subject}: ${issue.message.replace(/^Invalid input: /, '')}`;
}

/** Checks a value against a schema. `subject` names the whole value in errors that concern no single field. */
export function parseValue<S extends z.ZodType>(
  schema: S,
  value: unknown,
  subject = 'body',
): Parsed<z.output<S>> {
  const result = schema.safeParse(value);
  if (result.success) return { ok: true, value: result.data };
  const issues = result.error.issues.slice(0, SHOWN_ISSUES).map((issue) => describeIssue(issue, subject));
  return refuse({
    code: 'invalid-request',
    message: issues.join('; '),
    hint: 'Correct it and try again. Nothing was changed.',
  });
}

/** Reads a message body as JSON. An empty body is an empty object. */
export function parseJson(body: string, maxBytes: number = LIMITS.requestBytes): Parsed<unknown> {
  const bytes = maxBytes === Infinity ? 0 : Buffer.byteLength(body);
  if (bytes > maxBytes) {
    return refuse({
      code: 'too-large',
      message: `body: ${bytes} bytes is over the limit of ${maxBytes}`,
      hint: 'Send less. Nothing was changed.',
    });
  }
  try {
    return { ok: true, value: body.trim() === '' ? {} : JSON.parse(body) };
  } catch (error) {
    // Node quotes the text around the fault. That may be a password, and refusals are logged and shown to viewers.
    const fault = errorMessage(error).replace(/(, (\.\.\.)?)?".*"(\.\.\.)? is not valid JSON$/s, '');
    return refuse({
      code: 'invalid-json',
      message: `body: not JSON${fault && ` (${fault})`}`,
      hint: 'Send one JSON object. Nothing was changed.',
    });
  }
}

export function parseBody<S extends z.ZodType>(
  schema: S,
  body: string,
  maxBytes?: number,
): Parsed<z.output<S>> {
  const json = parseJson(body, maxBytes);
  return json.ok ? parseValue(schema, json.value) : json;
}
