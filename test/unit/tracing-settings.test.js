import { DiagLogLevel, diag } from '@opentelemetry/api';
import t from 'tap';
import { chosenBatches, chosenLimits, chosenSampler } from '../../dist/telemetry/tracing/settings.js';

const warnings = [];
diag.setLogger({ warn: (message) => warnings.push(message) }, DiagLogLevel.WARN);

function under(env, read) {
  warnings.length = 0;
  Object.assign(process.env, env);
  const result = read();
  for (const name of Object.keys(env)) delete process.env[name];
  return result;
}

t.test('the standard variables choose the sampler', async (t) => {
  const cases = [
    ['always_on', '', /^AlwaysOnSampler$/],
    [' Always_Off ', '', /^AlwaysOffSampler$/],
    ['traceidratio', '0.25', /^TraceIdRatioBased\{0.25\}$/],
    ['traceidratio', '', /^TraceIdRatioBased\{1\}$/],
    ['parentbased_always_off', '', /^ParentBased\{root=AlwaysOffSampler/],
    ['parentbased_traceidratio', '0', /^ParentBased\{root=TraceIdRatioBased\{0\}/],
    ['', '', /^undefined$/],
    ['xray', '', /^undefined$/, /^OTEL_TRACES_SAMPLER is ignored/],
    ['traceidratio', '5', /^TraceIdRatioBased\{1\}$/, /^OTEL_TRACES_SAMPLER_ARG is ignored/],
    ['traceidratio', '1%', /^TraceIdRatioBased\{1\}$/, /OTEL_TRACES_SAMPLER_ARG/],
  ];
  for (const [OTEL_TRACES_SAMPLER, OTEL_TRACES_SAMPLER_ARG, sampler, warning = /^$/] of cases) {
    t.match(String(under({ OTEL_TRACES_SAMPLER, OTEL_TRACES_SAMPLER_ARG }, chosenSampler)), sampler);
    t.match(warnings.join(), warning);
  }
});

t.test('and the batches and limits', async (t) => {
  const batches = {
    OTEL_BSP_SCHEDULE_DELAY: '0',
    OTEL_BSP_EXPORT_TIMEOUT: '900',
    OTEL_BSP_MAX_QUEUE_SIZE: '64',
    OTEL_BSP_MAX_EXPORT_BATCH_SIZE: '0',
  };
  t.strictSame(under(batches, chosenBatches), {
    scheduledDelayMillis: 0,
    exportTimeoutMillis: 900,
    maxQueueSize: 64,
    maxExportBatchSize: undefined,
  });
  t.match(warnings, [/^OTEL_BSP_MAX_EXPORT_BATCH_SIZE is ignored/]);
  const limits = {
    OTEL_ATTRIBUTE_COUNT_LIMIT: '9',
    OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT: '8',
    OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT: '70',
  };
  t.strictSame(under(limits, chosenLimits), { attributeCountLimit: 8, attributeValueLengthLimit: 70 });
});
