// The store's calls on single records.
import {
  type Address,
  CLAIM_VALUE_BYTES,
  type ClaimReply,
  type Content,
  type Entry,
  type Holder,
  type NewRecord,
  type Permit,
  TOMBSTONE_MS,
} from '../../core/ports/store.js';
import { Batcher, type Submit } from './batch.js';
import type { BatchReply } from './batch-script.js';
import type { Argument } from './connection.js';
import {
  decodeEntry,
  decodeGroup,
  encodeRecord,
  type Found,
  LONGEST_HEAD_BYTES,
  lifetimeOf,
  recordBytes,
} from './envelope.js';
import { unavailable } from './failures.js';
import { LUA_BYTES, MARKER_GROUP_AT, type Script } from './lua.js';
import { firstName, namesOf } from './names.js';
import type { Topology } from './primary.js';
import * as scripts from './scripts.js';
import type { Server } from './server.js';

const { WROTE } = scripts;
const CLAIMED: ClaimReply = { kind: 'claimed' };
const UNKNOWN_FINGERPRINT = '0'.repeat(64);
const ONE_HOLDER = '='.charCodeAt(0);

type Held = [version: Buffer, first: Found | 0, marker: [fingerprint: Buffer, text: Buffer] | 0];

/** The Redis calls for one address, on its server and by one deadline. A step gives undefined if it must start again. */
class Steps {
  readonly #server: Server;
  readonly #address: Address;
  readonly #deadline: number;

  constructor(server: Server, address: Address, deadline: number) {
    this.#server = server;
    this.#address = address;
    this.#deadline = deadline;
  }

  read<Reply>(script: Script, args: Argument[], caller = this.#address.caller): Promise<Reply> {
    const keys = namesOf({ ...this.#address, caller });
    return this.#server.run(script, keys, [Buffer.from(caller, 'hex'), ...args], this.#deadline);
  }

  write<Reply>(script: Script, args: Argument[], ...moreKeys: string[]): Promise<Reply> {
    const keys = [...namesOf(this.#address), ...moreKeys];
    return this.#server.write(script, keys, [Buffer.from(this.#address.caller, 'hex'), ...args], this.#deadline);
  }

  async claim(record: Buffer, lifetime: number, despite: string): Promise<ClaimReply | undefined> {
    const { refusal } = this.#server;
    const reply = await (refusal
      ? this.read<number | [Found] | Held>(scripts.CLAIM, [record, 0, despite])
      : this.write<number | [Found] | Held>(scripts.CLAIM, [record, lifetime, despite]));
    if (reply === WROTE) return CLAIMED;
    if (reply === scripts.TAKEN_BACK) throw unavailable('the claim had been cancelled');
    if (typeof reply === 'number')
      throw unavailable(refusal ?? 'release 0.1.0 is still working on a request with this key');
    if (reply.length === 1) return this.exists(reply[0]);
    const holders = await this.holders(reply);
    return holders && { kind: 'held', holders, version: String(reply[0]) };
  }

  async exists(found: Found): Promise<ClaimReply | undefined> {
    const [, , bytes = 0] = found;
    if (bytes >= CLAIM_VALUE_BYTES) return { kind: 'large', bytes };
    const entry = await this.entry(found);
    return entry && { kind: 'exists', entry };
  }

  async holders([, first, marker]: Held): Promise<Holder[] | undefined> {
    const holders = [
      ...(first ? [await this.entry(first, CLAIM_VALUE_BYTES)] : []),
      ...(marker ? [await this.#follow(marker[0], marker[1])] : []),
    ];
    return holders.every((holder) => holder !== undefined) ? holders : undefined;
  }

  /**
   * Fetches the whole record after a script returned only its start. Returns undefined if the record has changed
   * meanwhile.
   */
  async entry(found: Found, mostBytes?: number): Promise<Entry | undefined> {
    const [start, msToLive, bytes] = found;
    const entry = decodeEntry(found, this.#address);
    if (bytes === undefined) return entry;
    for (const name of namesOf(entry).slice(0, 2)) {
      const record = await (mostBytes
        ? this.#server.connection.send<Buffer>('getrange', [name, 0, mostBytes - 1], this.#deadline)
        : this.#server.connection.send<Buffer | null>('get', [name], this.#deadline));
      if (record?.subarray(0, start.length).equals(start)) return decodeEntry([record, msToLive], entry);
    }
    return undefined;
  }

  async swap(permit: Argument[], record: Buffer, lifetime: number): Promise<boolean> {
    if (record.length >= LUA_BYTES && !this.#server.finding.isReplica) {
      const name = this.#server.stage(this.#address, record, this.#deadline);
      const reply = await this.write(scripts.SWAP, [...permit, lifetime, record.subarray(0, LONGEST_HEAD_BYTES)], name);
      if (reply !== scripts.NOT_STAGED) return reply === WROTE;
    }
    return (await this.write(scripts.SWAP, [...permit, lifetime, record])) === WROTE;
  }

  async #follow(fingerprint: Buffer, text: Buffer): Promise<Holder | undefined> {
    if (text[0] !== ONE_HOLDER) {
      return { fingerprint: fingerprint.toString('hex'), group: decodeGroup(text.subarray(MARKER_GROUP_AT)) };
    }
    const caller = text.toString('hex', 1, MARKER_GROUP_AT);
    const found = await this.read<Found | null>(scripts.FOLLOW_MARKER, [fingerprint], caller);
    return found ? this.entry(found, CLAIM_VALUE_BYTES) : undefined;
  }
}

export class Records {
  readonly #submit: Submit;
  readonly #batcher: Batcher;

  constructor(submit: Submit, timeout: number, topology: Topology) {
    this.#submit = submit;
    this.#batcher = new Batcher(submit, timeout, topology);
  }

  claim(record: NewRecord, despite?: string): Promise<ClaimReply> {
    if (despite !== undefined || recordBytes(record, record) >= LUA_BYTES) return this.#claimAlone(record, despite);
    return new Promise((resolve, onError) => {
      const onReply = (reply: BatchReply, by: number): void => resolve(this.#afterBatch(record, reply, by));
      this.#batcher.add({ address: record, content: record, revision: 0, onReply, onError });
    });
  }

  holders(address: Address & Pick<NewRecord, 'fingerprint'>): Promise<readonly Holder[]> {
    const fingerprint = Buffer.from(address.fingerprint, 'hex');
    return this.#alone(address, async (steps) => steps.holders(await steps.read(scripts.HOLDERS, [fingerprint])));
  }

  swap(permit: Permit, content: Content): Promise<boolean> {
    if (!fitsBatch(permit, content)) return this.#swapAlone(permit, content);
    return new Promise((resolve, onError) => {
      const onReply = (reply: BatchReply, by: number): void =>
        resolve(reply === WROTE || this.#swapAlone(permit, content, by));
      this.#batcher.add({ address: permit, content, revision: permit.revision, onReply, onError });
    });
  }

  async remove(permit: Permit): Promise<boolean> {
    const args = [tokenOf(permit), permit.revision];
    return (await this.#alone(permit, (steps) => steps.write(scripts.REMOVE, args))) === WROTE;
  }

  async takeBack(record: NewRecord): Promise<void> {
    await this.#alone(record, (steps) => steps.write(scripts.TAKE_BACK, [tokenOf(record), TOMBSTONE_MS]));
  }

  async get(address: Address): Promise<Entry | undefined> {
    const entry = await this.#alone(address, async (steps) => {
      const found = await steps.read<Found | null>(scripts.GET, []);
      return found && steps.entry(found);
    });
    return entry ?? undefined;
  }

  #afterBatch(record: NewRecord, reply: BatchReply, by: number): ClaimReply | Promise<ClaimReply> {
    if (typeof reply === 'number') return reply === WROTE ? CLAIMED : this.#claimAlone(record, undefined, by);
    if (reply[2] === undefined) return { kind: 'exists', entry: decodeEntry(reply, record) };
    return this.#alone(record, async (steps) => (await steps.exists(reply)) ?? null, by).then(
      (hit) => hit ?? this.#claimAlone(record, undefined, by),
    );
  }

  #claimAlone(record: NewRecord, despite = '', by?: number): Promise<ClaimReply> {
    return this.#alone(
      record,
      (steps) => steps.claim(encodeRecord(record, record, 0), lifetimeOf(record), despite),
      by,
    );
  }

  #swapAlone(permit: Permit, content: Content, by?: number): Promise<boolean> {
    const { caller, revision, fingerprint = UNKNOWN_FINGERPRINT, group = caller } = permit;
    const encode = (): Buffer => encodeRecord({ caller, fingerprint, group }, content, revision);
    return this.#alone(permit, (steps) => steps.swap([tokenOf(permit), revision], encode(), lifetimeOf(content)), by);
  }

  /** Makes a call outside a batch. It repeats the work while the result is undefined, until the deadline. */
  #alone<Result>(address: Address, work: (steps: Steps) => Promise<Result | undefined>, by?: number): Promise<Result> {
    const repeat = async (server: Server, deadline: number): Promise<Result> => {
      for (const steps = new Steps(server, address, deadline); ;) {
        const result = await work(steps);
        if (result !== undefined) return result;
      }
    };
    return this.#submit(firstName(address), repeat, by);
  }
}

function fitsBatch(permit: Permit, content: Content): permit is Required<Permit> {
  const { fingerprint, group, token, revision } = permit;
  return fingerprint !== undefined && group !== undefined && token === content.token && revision > 0;
}

function tokenOf({ token }: Pick<Permit, 'token'>): Buffer {
  return Buffer.from(token, 'base64url');
}
