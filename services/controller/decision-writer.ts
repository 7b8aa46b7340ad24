import * as z from 'zod';
import { type Bus, BusError } from '../../shared/bus/bus.ts';
import type { Placement } from '../../shared/contracts/address.ts';
import { CheckUp, type CheckUpRequest } from '../../shared/contracts/doctor.ts';
import { type Reason, Refused } from '../../shared/contracts/errors.ts';
import type { Decision } from '../../shared/contracts/events.ts';
import { type Login, LoginCheck } from '../../shared/contracts/login.ts';
import { parseBody } from '../../shared/contracts/parse.ts';
import type { Report } from '../../shared/contracts/report.ts';
import { subjects } from '../../shared/contracts/subjects.ts';
import { HostSurveyAnswer, type SurveyRequest } from '../../shared/contracts/survey.ts';
import { TIMING } from '../../shared/contracts/timing.ts';
import { withEndpointsChange } from '../../shared/domain/engine/endpoints-change.js';
import type { DecisionContext } from '../../shared/domain/engine/request.ts';
import { currentReport } from '../../shared/domain/model/planner-input.ts';
import type { Reports } from '../../shared/domain/model/reports.ts';
import type { Host } from '../../shared/domain/model/state.ts';
import type { Signer } from '../../shared/pki/signer.ts';
import { agentSilent } from '../../shared/reasons/hosts.ts';
import type { Random } from '../../shared/runtime/random.ts';
import type { StateCache } from '../../shared/state/state-cache.ts';
import type { SnapshotStore } from './snapshots/store.ts';
import type { Task } from './snapshots/task.ts';

/** Gives the controller the state to decide from, makes all its appends to the log, and asks agents for checks. */
export class DecisionWriter {
  readonly state: StateCache;
  readonly signer: Signer;
  readonly snapshots: SnapshotStore;
  readonly submitTask: (task: Task) => Promise<unknown>;
  readonly #bus: Bus;
  readonly #random: Random;
  /**
   * The placements that are being appended. Without them, clusters that are placed at the same time would all pick the
   * same ports, and the planner corrects only one such clash per round.
   */
  readonly #pendingPlacements = new Set<Placement>();

  constructor(
    bus: Bus,
    state: StateCache,
    random: Random,
    signer: Signer,
    snapshots: SnapshotStore,
    submitTask: DecisionWriter['submitTask'],
  ) {
    this.submitTask = submitTask;
    this.snapshots = snapshots;
    this.signer = signer;
    this.state = state;
    this.#bus = bus;
    this.#random = random;
  }

  /** Returns what a decision is made from. Without `reports`, it uses the agents' latest reports. */
  context(reports?: Reports): DecisionContext {
    const input = { ...this.state.input(reports), promised: [...this.#pendingPlacements] };
    return {
      input,
      newId: () => this.#random.id(),
      secret: this.signer.secret,
      retiring: this.signer.retiring,
    };
  }

  /**
   * Appends a message unless its subject has a newer entry, and returns once the state cache shows the outcome. Call it
   * in the same tick as the {@link context} that the message was decided from: this is what makes it safe to run
   * several controllers.
   */
  async append(subject: string, message: unknown): Promise<number | 'conflict'> {
    const result = await this.#bus.log.appendAfter(subject, message, this.state.fleet.lastSeq(subject));
    await (result === 'conflict' ? this.state.catchUp() : this.state.reach(result));
    return result;
  }

  /** Runs a host's checks and returns the problems. If the agent does not answer in time, there are none. */
  async checkUp({ name, address, ports }: Host, timeoutMs: number): Promise<Reason[]> {
    try {
      const request: CheckUpRequest = { of: { address, ports } };
      const answer = parseBody(CheckUp, await this.#bus.request(subjects.checkUp(name), request, timeoutMs));
      return answer.ok ? answer.value.problems : [];
    } catch (error) {
      if (error instanceof BusError) return [];
      throw error;
    }
  }

  /** Asks an agent to try a login on one of its members. */
  async checkLogin({ host, boot }: Report, member: string, login: Login): Promise<LoginCheck> {
    try {
      const subject = subjects.checkLogin(host, boot, member);
      const answer = parseBody(LoginCheck, await this.#bus.request(subject, login, TIMING.callTimeoutMs));
      return answer.ok ? answer.value : { failure: answer.error.message };
    } catch (error) {
      if (error instanceof BusError) return { failure: error.message };
      throw error;
    }
  }

  /** Asks an agent for the etcds on its ports that it did not start. */
  async surveyEtcd(host: string, request: SurveyRequest): Promise<HostSurveyAnswer> {
    const unanswered = (problem: Reason) => ({ found: [], problems: [problem] });
    const silent = agentSilent(host, ', so it is not known what runs there');
    const report = currentReport(host, this.state.input());
    if (!report) return unanswered(silent);
    try {
      const body = await this.#bus.request(subjects.surveyEtcd(host, report.boot), request, TIMING.checkUpMs);
      const answer = parseBody(z.union([HostSurveyAnswer, Refused]), body, Infinity);
      const result = answer.ok ? answer.value : answer;
      return 'error' in result ? unanswered({ ...result.error, host }) : result;
    } catch (error) {
      if (error instanceof BusError) return unanswered(silent);
      throw error;
    }
  }

  /** Appends a decision on its cluster's subject, with the change of endpoints that it causes. See {@link append}. */
  async record(decision: Decision): Promise<number | 'conflict'> {
    const placements = decision.events.flatMap((it) => (it.type === 'membership.placed' ? it.placement : []));
    for (const placement of placements) this.#pendingPlacements.add(placement);
    try {
      const { fleet } = this.state;
      const whole = withEndpointsChange(fleet.clusters.get(decision.cluster), decision, fleet.seq + 1);
      return await this.append(subjects.decision(decision.cluster), whole);
    } finally {
      for (const placement of placements) this.#pendingPlacements.delete(placement);
    }
  }
}
