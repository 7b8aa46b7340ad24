import { subjects } from '../../shared/contracts/subjects.ts';
import { newDecision } from '../../shared/domain/engine/decision.ts';
import type { Scene } from './scene.ts';

/** Registers a host of a scene, or registers it again, with a zone or as a spare. */
export function place(scene: Scene, host: string, facts: { zone?: string; spareFor?: string[] }) {
  const reportOf = scene.reportOf.bind(scene);
  scene.reportOf = (name) => ({ ...reportOf(name), ...(name === host && facts) });
  scene.boot(host);
}

/** Appends a decision with these events, as if the planner had made it. */
export function record(scene: Scene, ...events) {
  const decision = newDecision('prod', scene.cluster, events, { by: 'quorate' }, scene.context);
  scene.append(subjects.decision('prod'), decision);
}
