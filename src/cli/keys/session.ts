// What every `keys` command works with: the store, and the means to read and change its records.
import { hostname } from 'node:os';
import { configFileOf, type Flags, loadWithoutUpstream } from '../../config/load.js';
import type { Config } from '../../config/schema.js';
import { CredentialIds } from '../../core/caller/credential-ids.js';
import { shadowNamespace } from '../../core/guard.js';
import type { Policy } from '../../core/policy/policy.js';
import type { Store } from '../../core/ports/store.js';
import { Sealer } from '../../core/record/sealing.js';
import type { Found } from '../../core/repair/find.js';
import { type Author, MAX_OPERATOR_BYTES, MAX_REASON_BYTES, Repairs } from '../../core/repair/repairs.js';
import { describeStore } from '../../stores/common/url.js';
import { withStore } from '../common/store-access.js';

export interface KeysFlags extends Flags {
  readonly json?: boolean;
  readonly shadow?: boolean;
  readonly operator?: string;
  readonly reason?: string;
}

export interface Session {
  readonly config: Config;
  readonly store: Store;
  readonly namespace: string;
  readonly sealer: Sealer;
  /** False without a configuration file. The sidecar may then have encryption keys that this command does not know. */
  readonly knowsKeys: boolean;
  readonly repairs: Repairs;
  /**
   * The namespace and the store, for messages. The likeliest cause of finding nothing is that the store is the wrong
   * one.
   */
  readonly place: string;
  credentialIdOf(callerId: string): string | undefined;
  policyOf(found: Found): Policy;
}

export function withSession<T>(flags: KeysFlags, work: (session: Session) => Promise<T>): Promise<T> {
  const config = loadWithoutUpstream(flags);
  const namespace = flags.shadow ? shadowNamespace(config.store.namespace) : config.store.namespace;
  const sealer = new Sealer(config.store.encryptionKeys);
  const policies = new Map(config.routes.toReversed().map((route) => [route.name ?? route.path, route]));
  return withStore(config.store, async (store) => {
    const ids = new CredentialIds(store, config.store.namespace);
    const hasIds = await ids.load();
    return work({
      config,
      store,
      namespace,
      sealer,
      knowsKeys: configFileOf(flags) !== undefined,
      repairs: new Repairs(store, sealer, namespace),
      place: `namespace ${namespace} of ${describeStore(config.store.url)}`,
      credentialIdOf: (callerId) => (hasIds ? ids.of(callerId) : undefined),
      policyOf: (found) => (found.record && policies.get(found.record.facts.route)) || config.defaults,
    });
  });
}

export function authorOf({ operator, reason }: KeysFlags): Author {
  const fits = (text: string | undefined, bytes: number): boolean =>
    Buffer.byteLength(JSON.stringify(text ?? '')) <= bytes;
  if (!fits(reason, MAX_REASON_BYTES)) throw new Error(`--reason may have up to ${MAX_REASON_BYTES} bytes`);
  if (!fits(operator, MAX_OPERATOR_BYTES)) throw new Error(`--operator may have up to ${MAX_OPERATOR_BYTES} bytes`);
  const { SUDO_USER, USER } = process.env;
  return { operator: operator ?? `${SUDO_USER ?? USER ?? process.getuid?.()}@${hostname()}`, reason };
}
