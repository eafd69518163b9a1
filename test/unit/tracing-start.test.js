import { registerHooks } from 'node:module';
import t from 'tap';
import { loadWithoutUpstream } from '../../dist/config/load.js';
import { startTracing } from '../../dist/telemetry/tracing/start.js';
import { startCollector } from '../support/collector.js';

t.test('the SDK is loaded only when it is configured', async (t) => {
  const endpoint = { OTEL_EXPORTER_OTLP_ENDPOINT: (await startCollector(t)).url };
  const loaded = [];
  registerHooks({
    load(url, context, next) {
      loaded.push(url);
      return next(url, context);
    },
  });
  const isLoaded = () => loaded.some((url) => url.includes('sdk-trace'));
  const cases = [
    [{ OTEL_SERVICE_NAME: 'pay', OTEL_EXPORTER_OTLP_ENDPOINT: '' }, /^$/],
    [{ ...endpoint, OTEL_SDK_DISABLED: 'TRUE' }, /^$/],
    [{ ...endpoint, OTEL_TRACES_EXPORTER: 'none' }, /^$/],
    [{ ...endpoint, OTEL_TRACES_EXPORTER: 'zipkin' }, /^tracing is off: OTEL_TRACES_EXPORTER/],
    [{ ...endpoint, OTEL_EXPORTER_OTLP_PROTOCOL: 'grpc' }, /^tracing is off: OTEL_EXPORTER_OTLP_PROTOCOL/],
    [{ OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: 'localhost:4318' }, /^tracing is off: .* must be an http or https URL/],
    [endpoint, /^tracing is on$/],
  ];
  for (const [env, message] of cases) {
    const said = [];
    const say = (...parts) => said.push(parts.at(-1));
    Object.assign(process.env, env);
    const tracing = await startTracing(loadWithoutUpstream({}), { info: say, warn: say });
    for (const name of Object.keys(env)) delete process.env[name];
    t.strictSame([isLoaded(), tracing !== undefined], [env === endpoint, env === endpoint]);
    t.match(said.join(), message);
  }
});
