#!/usr/bin/env node
// Declares the commands. Each is imported only when it runs, so that --help is quick.
import './common/node-version.js';
import { Command, Option } from 'commander';
import type { Flags } from '../config/load.js';
import { manifest } from '../support/manifest.js';
import type { CheckFlags } from './check/check.js';
import { fail } from './common/fail.js';
import {
  examples,
  HEADER_HELP,
  noteUnreadFile,
  repeated,
  SAME_AS_CONFIG,
  withConfig,
  withServeFlags,
  withStoreFlags,
} from './common/options.js';
import type { CredentialFlags } from './credential.js';
import type { ExplainFlags } from './explain.js';
import type { FingerprintFlags } from './fingerprint.js';
import type { InitFlags } from './init/init.js';
import { declareKeys } from './keys/declare.js';
import type { ReportFlags } from './report/report.js';
import { declareStore } from './store/declare.js';
import type { ValidateFlags } from './validate.js';

/** Commander quotes the arguments that it cannot place, and those may be a store's password or a customer's token. */
function withoutValues(message: string): string {
  return message
    .replace(/^(error: too many arguments.*? but got \d+): .*\./s, '$1.')
    .replace(/^(error: unknown option '[^=\n]*)=.*'/s, "$1'");
}

const program = new Command('oncegate')
  .description('A reverse proxy that makes any HTTP API safe to retry.')
  .version(manifest.version)
  .enablePositionalOptions()
  .configureOutput({ outputError: (message, write) => write(withoutValues(message)) })
  .hook('preAction', (_program, command) => noteUnreadFile(command))
  .exitOverride((error) => process.exit(error.exitCode === 0 ? 0 : 2))
  .addHelpText(
    'after',
    `${examples(
      'oncegate demo',
      'oncegate --upstream http://127.0.0.1:3000',
      'oncegate init --openapi openapi.yaml --upstream http://127.0.0.1:3000 > oncegate.yaml',
      'oncegate serve --config oncegate.yaml --store redis://127.0.0.1:6379',
      'oncegate validate --config oncegate.yaml --check-store',
      'oncegate explain POST /v1/charges --config oncegate.yaml',
      'oncegate keys list --state unknown --config oncegate.yaml',
    )}

Each flag of serve has a variable, such as ONCEGATE_UPSTREAM. Flags beat variables, which beat the file.`,
  );

async function startProxy(start: () => Promise<unknown>): Promise<void> {
  const onReady = (await import('./v8.js')).tuneV8();
  // This comes before the slow imports, because a SIGHUP with no listener would kill the process.
  process.on('SIGHUP', () => {});
  await start();
  onReady();
}

withServeFlags(program.command('serve'))
  .description('run the proxy (the default command)')
  .action((flags: Flags) => startProxy(async () => (await import('./serve.js')).serve(flags)));

withServeFlags(program.command('demo'))
  .description('run the proxy in front of a bundled payments API, or of --upstream')
  .action((flags: Flags) => startProxy(async () => (await import('./demo.js')).demo(flags)));

program
  .command('init')
  .description('print a first configuration, which starts in shadow mode')
  .option(
    '--openapi <file>',
    'write a route for each operation of this OpenAPI 3 or Swagger 2 file; - is standard input',
  )
  .option('--upstream <url>', 'the API to protect (default: http://127.0.0.1:3000)')
  .action(async (flags: InitFlags) => (await import('./init/init.js')).init(flags));

withServeFlags(program.command('validate'))
  .description('check the configuration')
  .argument('[file]', SAME_AS_CONFIG)
  .option('--check-store', 'also check that the store is reachable and safe')
  .option('--strict', 'exit 1 on a warning')
  .action(async (file: string | undefined, flags: ValidateFlags) =>
    (await import('./validate.js')).validate(file, flags),
  );

withConfig(program.command('explain'))
  .description('print the route that a request matches, and its whole policy')
  .argument('<method>', 'such as POST')
  .argument('<path>', 'such as /v1/charges')
  .option('--json', 'as one JSON object')
  .action(async (method: string, path: string, flags: ExplainFlags) =>
    (await import('./explain.js')).explain(method, path, flags),
  );

program
  .command('report')
  .description('read the log, and say what enforcing would do and what to change first')
  .argument('[log...]', "files of Oncegate's log (default: standard input)")
  .option('--json', 'as one JSON object')
  .addHelpText(
    'after',
    examples('oncegate report oncegate.log', 'kubectl logs -l app=payments -c oncegate --tail=-1 | oncegate report'),
  )
  .action(async (files: string[], flags: ReportFlags) => (await import('./report/report.js')).report(files, flags));

program
  .command('check')
  .description('really run one request several times, to see whether an API is safe to retry')
  .argument('<url>', 'the URL of Oncegate, or of any API that takes idempotency keys')
  .option('-X, --request <method>', 'the method', 'POST')
  .option('-H, --header <line>', HEADER_HELP, repeated)
  .option('-d, --data <text>', 'the body, or @FILE; JSON or a form unless a content type is given', repeated)
  .option('--changed-data <text>', 'the body of another request (default: the same with one more field)')
  .option('--other-header <line>', "a second caller's credentials, written as for -H", repeated)
  .option('--key-header <name>', 'the header that carries the key (default: Idempotency-Key)')
  .addHelpText('after', examples(`oncegate check http://127.0.0.1:8080/v1/charges -d '{"amount":1,"currency":"gbp"}'`))
  .action(async (url: string, flags: CheckFlags) => (await import('./check/check.js')).check(url, flags));

declareKeys(program);
declareStore(program);

withStoreFlags(program.command('credential'))
  .description("print the credential_id of a customer's headers")
  .argument('<method>', 'such as POST')
  .argument('<path>', "the path, which picks the route and so the route's caller setting")
  .option('-H, --header <line>', HEADER_HELP, repeated)
  .addHelpText('after', examples('oncegate credential POST /v1/charges -H @- --config oncegate.yaml < headers.txt'))
  .action(async (method: string, path: string, flags: CredentialFlags) =>
    (await import('./credential.js')).credential(method, path, flags),
  );

withConfig(program.command('fingerprint'))
  .description("print a request's digest, to see why two requests differ")
  .argument('<method>', 'such as POST')
  .argument('<target>', 'the path and query, or a URL')
  .option('-H, --header <line>', HEADER_HELP, repeated)
  .option('-d, --data <text>', 'the body; a form unless a content type is given, as with curl', repeated)
  .addOption(new Option('--body-file <file>', 'the body, from a file, or - for standard input').conflicts('data'))
  .option('--explain', 'show each part that is hashed')
  .addOption(new Option('--bytes', 'write exactly the bytes that are hashed').conflicts('explain'))
  .action(async (method: string, target: string, flags: FingerprintFlags) =>
    (await import('./fingerprint.js')).printFingerprint(method, target, flags),
  );

withConfig(program.command('healthcheck'))
  .description('exit 0 if the proxy on this host is ready, else 1')
  .option('--admin-listen <host:port>', 'its admin address (default: 127.0.0.1:9464)')
  .action(async (flags: Flags) => (await import('./healthcheck.js')).healthcheck(flags));

// Commander's own default command would take a mistyped command for an argument of serve.
const words = process.argv.slice(2);
const isServe = words[0] === undefined || /^-(?!(h|V|-help|-version)$)/.test(words[0]);
await program.parseAsync(isServe ? ['serve', ...words] : words, { from: 'user' }).catch(fail);
