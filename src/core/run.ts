// The life of a guarded request. Enforce mode and shadow mode differ only in the GuardedRequest that they pass in.
import { performance } from 'node:perf_hooks';
import type { Fingerprint } from '../fingerprint/index.js';
import type { Caller } from './caller/caller.js';
import type { Claim, ClaimServices } from './claim/claim.js';
import type { Claimant } from './claim/claimant.js';
import type { Claimer } from './claim/claimer.js';
import type { Room } from './limits/room.js';
import { INTERNAL_ERROR, invitingRetry, outcomeUnknown, Problem, timedOut, unreachable } from './message/problems.js';
import { grpcStatusOf } from './message/response.js';
import { Report } from './ports/events.js';
import type { Ending, GuardedRequest, Reply } from './ports/request.js';
import type { Admission } from './routes.js';

export class Run {
  readonly request: GuardedRequest;
  readonly #admission: Admission;
  readonly #room: Room;
  readonly #claimer: Claimer;
  readonly #services: ClaimServices;
  readonly #report: Report;
  #hasReplied = false;

  constructor(request: GuardedRequest, admission: Admission, room: Room, claimer: Claimer, services: ClaimServices) {
    this.request = request;
    this.#admission = admission;
    this.#room = room;
    this.#claimer = claimer;
    this.#services = services;
    this.#report = new Report(request, admission.route.name, admission.route.policy);
  }

  /** Runs every phase in order, until one refuses the request. Never rejects. */
  async start(): Promise<void> {
    const { request } = this;
    const { route, headerKey } = this.#admission;
    const room = this.#room;
    let claim: Claim | undefined;
    let onFlushed: (() => void) | undefined;
    try {
      if (headerKey instanceof Problem) return this.#reply(headerKey);
      this.#report.key = headerKey;

      const crowded = room.enter();
      if (crowded) return this.#reply(crowded);

      const identity = route.identify(request.head);
      const caller = identity instanceof Promise ? await identity : identity;
      if (caller.kind !== 'caller') return this.#reply(caller);
      this.#report.caller = caller.id;
      room.identified(caller.id);

      const read = request.readBody();
      const body = read instanceof Promise ? await this.#awaitBody(read) : read;
      if (body instanceof Problem) return this.#reply(body);

      const prepared = this.#fingerprint(headerKey, caller, body);
      const claimant = prepared instanceof Promise ? await prepared : prepared;
      if (claimant instanceof Problem) return this.#reply(claimant);

      const decision = await this.#claimer.claim(claimant);
      if (decision.kind === 'replay') onFlushed = decision.onFlushed;
      if (decision.kind !== 'execute') return this.#reply(decision);
      claim = decision.claim;

      // The limit on attempts is checked after the claim, because it must apply only to new keys and not to retries.
      const refusal = room.beginAttempt(body.length);
      if (refusal) {
        await this.#claimer.settle(claimant, decision, { kind: 'not_sent', cause: refusal.reason });
        return this.#reply(refusal);
      }

      const ending = await request.forward(decision.sendBy, () => this.#onTimeout(), decision.attemptId);

      await this.#claimer.settle(claimant, decision, ending);

      const invitesRetry = route.policy.lookup !== undefined && claim?.isUnknown === true;
      if (this.#hasReplied) this.#services.events.endedLate(this.#report, ending);
      else this.#reply(replyTo(ending, invitesRetry), decision.outcome);
    } catch (error) {
      this.#fail(error);
    } finally {
      claim?.ensureSettled();
      room.leave();
      request.close(onFlushed);
    }
  }

  /**
   * While its body arrives, a request holds only its connection and its bytes. It can lose both when a limit is full.
   */
  async #awaitBody(arriving: Promise<Buffer | Problem>): Promise<Buffer | Problem> {
    this.#room.leave();
    const body = await arriving;
    return body instanceof Problem ? body : (this.#room.enter() ?? body);
  }

  /** Reads the key from the body if there is none yet, and takes the fingerprint. Most requests need no promise. */
  #fingerprint(key: string | undefined, caller: Caller, body: Buffer): Claimant | Promise<Claimant | Problem> {
    const { request } = this;
    const { route } = this.#admission;
    const { method, target, headers } = request.head;
    const parts = { method, target, headers, body };
    const report = this.#report;
    const room = this.#room;
    const { bodyWork } = room.limits;
    report.bodyBytes = body.length;
    if (key === undefined) {
      const reading = bodyWork.key(route, parts, room.sender);
      return reading.then((found) => (found instanceof Problem ? found : this.#fingerprint(found, caller, body)));
    }
    report.key = key;
    const startedAt = performance.now();
    const claimantWith = (fingerprint: Fingerprint): Claimant => {
      report.fingerprintMs = performance.now() - startedAt;
      report.fingerprint = fingerprint.digest;
      return { request, route, report, room, key, caller, parts, fingerprint, found: undefined };
    };
    const taken = bodyWork.fingerprint(route.rules, parts, room.sender);
    if (!(taken instanceof Promise)) return claimantWith(taken);
    return taken.then((result) => (result instanceof Problem ? result : claimantWith(result)));
  }

  #onTimeout(): void {
    const { policy } = this.#admission.route;
    this.#reply(timedOut(policy.timeout, policy.lookup !== undefined));
    this.#room.offerAttempt(() => this.request.abandon('a newer request needed its place in limits.requests'));
  }

  #reply(reply: Reply, outcome = 'executed'): void {
    const { events } = this.#services;
    const report = this.#report;
    this.request.reply(reply);
    this.#hasReplied = true;
    this.#room.replied(reply);
    if ('response' in reply && reply.response) report.grpcStatus = grpcStatusOf(reply.response);
    if (reply.kind === 'responded') events.replied(report, outcome, reply.status);
    else if (reply.kind === 'replay') events.replied(report, 'replayed', reply.response.status);
    else if (reply.kind === 'denied') events.replied(report, 'unidentified', reply.response.status);
    else {
      report.cause ??= reply.extras.cause;
      events.replied(report, reply.outcome, reply.status);
    }
  }

  #fail(error: unknown): void {
    this.#services.events.failed(error);
    this.request.abandon('Oncegate failed');
    if (!this.#hasReplied) this.#reply(INTERNAL_ERROR);
  }
}

/** `invitesRetry` is true if the outcome is unknown, but a look-up will find it out. */
function replyTo(ending: Ending, invitesRetry: boolean): Reply {
  if (ending.kind === 'not_sent') return unreachable(ending.cause);
  if (ending.kind === 'uncertain') return outcomeUnknown(ending.cause, invitesRetry);
  const { response } = ending;
  return invitesRetry && response
    ? { ...ending, response: { ...response, headers: invitingRetry(response.headers) } }
    : ending;
}
