import * as z from 'zod';
import { commonFields } from '../../contracts/commands.ts';
import type { OperationRequest } from '../../domain/engine/request.ts';
import type { Cluster } from '../../domain/model/state.ts';
import { defineOperation } from '../command-definition.ts';

const setPaused = (cluster: Cluster, paused: boolean): OperationRequest => ({
  ok: true,
  events: cluster.paused === paused ? [] : [{ type: paused ? 'cluster.paused' : 'cluster.resumed' }],
  goals: [],
});

export const pauseCommand = defineOperation({
  summary: 'Start no new step',
  body: z.strictObject(commonFields),
  duringRestore: 'allowed',
  duringImport: 'allowed',
  decide: (cluster) => setPaused(cluster, true),
});

export const resumeCommand = defineOperation({
  summary: 'Go on after a pause',
  body: z.strictObject(commonFields),
  duringRestore: 'allowed',
  duringImport: 'allowed',
  decide: (cluster) => setPaused(cluster, false),
});
