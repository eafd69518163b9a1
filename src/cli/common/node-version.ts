// npm only warns of an old Node. Before 26.10, Node's zstd decoder misreads some bodies, and their fingerprints would differ.
import { manifest } from '../../support/manifest.js';

const oldest = manifest.engines.node.replace('>=', '');

if (process.versions.node.localeCompare(oldest, 'en', { numeric: true }) < 0) {
  process.stderr.write(`oncegate: it needs Node ${oldest} or later, and this is Node ${process.versions.node}\n`);
  process.exit(2);
}
