import * as z from 'zod';
import { AllowDowntime, commonFields } from '../../contracts/commands.ts';
import { refuse } from '../../contracts/errors.ts';
import { LIMITS } from '../../contracts/limits.ts';
import { quote } from '../../contracts/parse.ts';
import { SettingsInput } from '../../contracts/settings.ts';
import { requestRollout } from '../../domain/engine/rollout/start.ts';
import { assess } from '../../domain/health/assess.ts';
import { pickTuning, sameTuning } from '../../domain/model/state.ts';
import { checkSettings } from '../../etcd/unsafe-settings.ts';
import { listKnown } from '../../reasons/known-names.ts';
import { defineOperation } from '../command-definition.ts';
import { changesTls, requestTlsChange, tlsFields } from '../tls/request.ts';

export const restartCommand = defineOperation({
  summary: 'Restart the members one at a time, with changed settings if any, or change their TLS',
  body: z.strictObject({
    ...commonFields,
    set: SettingsInput.default({}),
    unset: z.array(z.string().max(80)).max(LIMITS.settings).default([]),
    /** The value 0 closes the metrics port. */
    metricsPort: z.int().min(0).max(65_535).optional(),
    allowDowntime: AllowDowntime,
    ...tlsFields,
  }),
  duringRestore: 'refused',
  actsOnMembers: true,
  decide(cluster, body, context) {
    const unset = body.unset.map((flag) => flag.replace(/^--?/, ''));
    const has = cluster.spec.settings;
    const invalid = (message: string) =>
      refuse({ code: 'invalid-request', message, hint: 'Correct it and try again. Nothing was changed.' });
    const both = unset.find((flag) => Object.hasOwn(body.set, flag));
    if (both !== undefined) return invalid(`unset: ${quote(both)} is also to be set`);
    const entries = Object.entries({ ...has, ...body.set }).filter(([flag]) => !unset.includes(flag));
    if (entries.length > LIMITS.settings)
      return invalid(`set: that would make ${entries.length} settings, and the limit is ${LIMITS.settings}`);
    const notSet = unset.find((flag) => !Object.hasOwn(has, flag));
    if (notSet !== undefined)
      return invalid(`unset: ${quote(notSet)} is not set (${listKnown('setting', Object.keys(has))})`);
    const unsafe = checkSettings(body.set, has);
    if (unsafe) return refuse(unsafe);

    const tuning = {
      ...pickTuning(cluster.spec),
      settings: Object.fromEntries(entries.sort(([a], [b]) => (a < b ? -1 : 1))),
      metricsPort: (body.metricsPort ?? cluster.spec.metricsPort) || undefined,
    };
    const terms = { kind: 'restart', tuning, allowDowntime: body.allowDowntime } as const;
    const assessment = assess(cluster, context.input);
    if (!changesTls(body)) return requestRollout(terms, assessment, context);
    const tls = requestTlsChange(body, assessment, context);
    if (!tls.ok || sameTuning(tuning, cluster.spec)) return tls;
    const rollout = requestRollout(terms, assessment, context);
    return rollout.ok
      ? { ...tls, events: [...tls.events, ...rollout.events], goals: [...tls.goals, ...rollout.goals] }
      : rollout;
  },
});
