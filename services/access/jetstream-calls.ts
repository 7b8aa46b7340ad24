// The fields that each call to JetStream about the stream may have at the gateway.

import * as z from 'zod';
import type { Caller } from '../../shared/contracts/access.ts';
import { type Parsed, parseBody } from '../../shared/contracts/parse.ts';
import { isConfined } from '../../shared/domain/access/scope.ts';

const Whole = z.number().nonnegative().optional();
const Text = z.string().optional();

// A request is rebuilt from the fields named here, never forwarded as it is.
const GetRequest = z.object({ seq: Whole, last_by_subj: Text, next_by_subj: Text });
const Nothing = z.object({});

const StreamInfoRequest = z.object({ subjects_filter: Text, offset: Whole });

/** Returns the fields of a call that `authorize` has allowed. A confined caller cannot list the log's subjects. */
function chooseSchema(caller: Caller, call: string): z.ZodType<object> {
  if (call.startsWith('STREAM.MSG.GET.')) return GetRequest;
  if (call === 'STREAM.NAMES') return z.object({ subject: Text, offset: Whole });
  return call.startsWith('STREAM.INFO.') && !isConfined(caller) ? StreamInfoRequest : Nothing;
}

const Listing = z.object({ subjects_filter: z.string().min(1) });

/** Whether a validated call lists the log's subjects, of which a large fleet has tens of thousands. */
export const listsSubjects = (body: object): boolean => Listing.safeParse(body).success;

/** Returns the body to send to `$JS.API.<call>` on a caller's behalf, or a refusal. */
export const parseStreamCall = (caller: Caller, call: string, body: string): Parsed<object> =>
  parseBody(chooseSchema(caller, call), body);
