import { createRequire } from 'node:module';

/** Oncegate's own package.json. */
export const manifest: { version: string; engines: { node: string } } = createRequire(import.meta.url)(
  '../../package.json',
);
